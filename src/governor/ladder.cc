// The end of an attempt: what it teaches, and how the job runs next. A job that died for memory
// climbs a ladder, a step for each death, and each step is remembered for it:
//
//   1. It runs alone, once whatever else held the memory has given it back.
//   2. It is narrowed to half as many threads or processes, down to one.
//   3. If it grew too fast to be spilled at the limit, it is spilled sooner.
//   4. It fails, and is said not to fit only if it filled the memory itself.
#include <algorithm>
#include <cmath>
#include <csignal>

#include "base/text.h"
#include "governor/core.h"

namespace headroom {
namespace {

std::string SpillTrouble(const Job& job) {
  if (job.move_trouble.empty()) return "";
  return Concat(job.attempt->spilled ? "spilling it failed: " : "it could not be spilled to disk: ",
                job.move_trouble);
}

// It has been seen to be a build or a test run, whose parts can take turns.
bool IsBuild(const Job& job) {
  const Attempt& run = *job.attempt;
  return run.division && job.host == nullptr && !job.spec.traits.is_toolchain() && !run.narrowed &&
         (run.most_at_once > 1 || (job.spec.known && job.spec.known->guarded));
}

}  // namespace

JobRecord Core::RecordOf(const Job& job, bool lower_bound) const {
  JobRecord record = lower_bound ? JobRecord{.peak = job.attempt->peak, .lower_bound = true}
                                 : WholeRecord(now_.tuning, job);
  const CommandTraits& traits = job.spec.traits;
  const bool has_threads = traits.nvcc || job.attempt->narrowed || job.threads_seen > 1 ||
                           traits.Threads(static_cast<int>(std::ceil(now_.cores))) > 1;
  record.threads = has_threads ? job.threads : 0;
  return record;
}

// It needs room only for its largest process, which an earlier run may have had and this one not.
JobRecord Core::GuardedRecordOf(const Job& job) const {
  const bool was_guarded = job.spec.known && job.spec.known->guarded;
  return {.peak = std::max({job.attempt->largest_process, now_.tuning.small,
                            was_guarded ? job.spec.known->peak : Bytes()}),
          .guarded = true};
}

void Core::NoteGrowth(Job& job) {
  Attempt& run = *job.attempt;
  const Bytes known = job.learned() != nullptr ? job.learned()->peak : Bytes();
  const Bytes told = std::max({run.remembered, known, now_.tuning.small});
  if (run.peak < told * now_.tuning.outgrowth || run.hosted_ninja || run.served || IsBuild(job)) {
    return;
  }
  run.remembered = run.peak;
  queue_.Rerank(now_.tuning.reranked_per_lesson / 4);
  report_.Learned(job, RecordOf(job, /*lower_bound=*/true));
}

void Core::Exited(Seconds now, JobId id, const Exit& exit, const OutputSigns& signs,
                  uint64_t kernel_kills) {
  Job& job = jobs_.at(id);
  Attempt& run = *job.attempt;
  ConcludeParts(&job);
  if (!run.hosted_ninja) run.peak = std::max(run.peak, exit.peak);
  run.usage.moves.moved = exit.moves.moved;
  if (job.ending()) return;
  if (signalled_) return End(now, job, SIGTERM);
  if (exit.moves.has_killed && !stopping_) return BlameDisk(now, job, exit.moves);
  if (exit.succeeded() || stopping_) return;
  if (!job.may_rerun() && !now_.is_ending) report_.MayHaveTimedOut(run.longest_paused_part);
  if (!job.may_rerun() && !run.killed_parts.empty()) {
    run.verdict = {Blame::kMemory};
    return;
  }

  const Seconds lately = run.last_seen - now_.tuning.shortage_echo;
  // No sample need have shown the victim gone, since the job may end right after it.
  const bool is_new_kill = kernel_kills > room_.supply().kernel_kills;
  const bool lost_unseen =
      (is_new_kill || kernel_killed_at_ >= std::max(now - now_.tuning.exit_echo, run.started)) &&
      exit.peak > (is_new_kill ? LargestProcess() : largest_process_) / 2;
  const Evidence evidence{
      .exit_code = exit.code,
      .signal = exit.signal,
      .traits = job.spec.traits,
      .signs = signs,
      .silent = Trim(exit.output).empty(),
      .kernel_killed = kernel_kills > run.kernel_kills_at_start,
      .lost_process = run.lost_process || lost_unseen,
      .memory_was_short = run.short_at >= lately,
      .memory_was_low = run.low_at >= lately,
      .allocations_limited = exit.allocation_limit.has_value(),
      .processes_limited = exit.process_limit && *exit.process_limit < now_.tuning.few_processes,
      .had_company = run.had_company,
      .was_paused = run.was_paused && !job.never_paused && job.may_rerun(),
      .ran_compiler = run.ran_compiler,
      .served = run.served,
      .peak = run.peak,
      .duration = now - run.started};
  run.verdict = Judge(evidence, now_.tuning);
  if (run.verdict.blame == Blame::kUnsure && job.alone && job.deaths > 0) run.verdict = {};
  if (run.verdict.stands()) return;
  // Only the job's own death for memory says where a limit lies, not a stranger's while it ran.
  if (run.verdict.blame == Blame::kMemory && !evidence.memory_was_short && !run.served &&
      !run.spilled && run.peak >= now_.tuning.smallest_kernel_victim) {
    room_.LearnFromKill(run.started, run.peak, evidence.kernel_killed);
  }
  if (job.may_rerun()) End(now, job, SIGTERM);
}

void Core::Conclude(Seconds now, Outcome& outcome) {
  Job& job = jobs_.at(outcome.job);
  const Attempt& run = *job.attempt;
  std::erase(now_.running, &job);
  stirred_at_ = now_.now;
  queue_.Rerank(now_.tuning.reranked_per_lesson);
  outcome.memory.waited_seconds = run.waited.count();
  outcome.bus_error = run.verdict.blame == Blame::kDisk;
  report_.Moved(job);
  if (run.spilled && outcome.exit.succeeded() && !job.ending()) ConcludeSpilled(job);
  if (stopping_) {
    outcome.withdrawn = job.ending();
  } else if (run.verdict.stands()) {
    ConcludeFinished(now, job, outcome);
  } else {
    now_.work_lost += run.work;
    ConcludeDeath(job, outcome);
  }
  job.state = outcome.withdrawn ? Job::State::kPlanned : Job::State::kDone;
  job.attempt.reset();
}

void Core::ConcludeFinished(Seconds now, Job& job, Outcome& outcome) {
  Attempt& run = *job.attempt;
  const Seconds unsampled = run.usage.alive ? now - std::max(now_.now, run.started) : 0s;
  run.work += unsampled;
  run.byte_seconds += static_cast<double>(run.size.count()) * unsampled.count();
  run.tracer.Add(run.work, run.size);
  if (job.spec.shows_parts) return;
  if (IsBuild(job) && !run.hosted_ninja) {
    const JobRecord record = GuardedRecordOf(job);
    report_.Learned(job, record);
    outcome.memory.peak_bytes = record.peak.count();
    outcome.memory.guarded = true;
    return;
  }
  // What a nested build or a cache hit holds says nothing about the job.
  if (run.hosted_ninja) return;
  JobRecord seen = RecordOf(job, /*lower_bound=*/false);
  if (WasCacheHit(now_.tuning, job)) {
    if (!job.spec.known || (job.spec.traits.cached && run.peak < now_.tuning.largest_client)) {
      return;
    }
    // It may as well have shrunk. Each such run halves what is believed, so that neither one hit
    // nor one large run decides for ever.
    seen = *job.spec.known;
    seen.peak = seen.peak / 2;
    if (seen.lower_bound) return report_.Learned(job, seen);
  } else if (outcome.exit.succeeded()) {
    NoteFinished(now_.tuning, job, WholeRecord(now_.tuning, job));
  }
  // A local server's compiler was out of our sight. A farm's client is all that the job costs here.
  if (run.served && job.spec.traits.venue != Venue::kRemote) return;

  report_.Finished(job);
  if (outcome.exit.succeeded()) report_.Learned(job, seen);
  outcome.memory.peak_bytes = seen.peak.count();
  outcome.memory.threads = seen.threads;
  outcome.memory.spread = seen.spread;
  // A job that was never sampled has no shape to record.
  if (seen.mean_share <= 0) return;
  outcome.memory.mean_bytes = (seen.peak * seen.mean_share).count();
  if (seen.curve.is_known()) outcome.memory.curve = seen.curve.Format();
  outcome.memory.work_seconds = seen.duration.count();
}

void Core::ConcludeDeath(Job& job, Outcome& outcome) {
  const Attempt& run = *job.attempt;
  const Verdict& verdict = run.verdict;
  // Whatever its command said, this is how many parts it really worked on.
  if (verdict.is_memory() && !run.narrowed && run.most_at_once > job.threads) {
    job.threads = job.threads_seen = run.most_at_once;
  }
  const Bytes before = WithThreads(now_.tuning, job.at_least, job.threads).peak;
  job.at_least = {.peak = std::max(run.peak, before), .threads = job.threads};
  if (verdict.is_memory()) {
    binds_ = true;
    if (!run.hosted_ninja && !run.served) report_.Learned(job, RecordOf(job, /*lower_bound=*/true));
  }

  const Bytes strangers = StrangersAtDeath(job);
  const bool crowded = now_.room.IsCrowdedBy(strangers);
  int fewer_threads = 0;
  outcome.withdrawn = job.may_rerun() && ClimbLadder(job, crowded, fewer_threads);
  if (outcome.withdrawn) return report_.SetBack(job, fewer_threads);
  if (!verdict.is_memory()) return;

  outcome.cut_short = true;
  // Whichever signal did it, the build must not pass for interrupted, nor the job for done.
  Exit& exit = outcome.exit;
  if (run.ended_by_us || exit.signal != 0) {
    exit = {.signal = SIGKILL, .output = std::move(exit.output)};
  }
  if (!job.may_rerun() && !run.killed_parts.empty()) {
    for (const Shortfall& part : run.killed_parts) report_.GaveUp(job, part);
    return;
  }
  Shortfall shortfall = ShortfallOf(job, strangers);
  if (verdict.blame == Blame::kAllocationLimit && exit.allocation_limit) {
    shortfall.limit = *exit.allocation_limit;
    shortfall.filled_it = false;
  }
  report_.GaveUp(job, std::move(shortfall));
}

// Strangers may have come between the last sample and the death. Had the job been any larger, they
// could not have held as much.
Bytes Core::StrangersAtDeath(const Job& job) {
  const Attempt& run = *job.attempt;
  const Bytes rest = now_.room.limit - run.peak;
  const Bytes strangers =
      std::clamp(rest, Bytes(), std::max(run.beside_strangers, room_.StrangersAfter(run.peak)));
  const bool had_room = !run.low_at && rest - strangers > now_.room.limit * now_.tuning.low_share;
  return had_room ? Bytes() : strangers;
}

Shortfall Core::ShortfallOf(const Job& job, Bytes strangers) const {
  return {.output = std::string(job.spec.name),
          .what_happened = std::string(job.attempt->verdict.what_happened),
          .reached_bytes = job.attempt->peak.count(),
          .others_bytes = strangers.count(),
          .limit = room_.Limit(),
          .ran_alone = job.may_rerun(),
          .filled_it = !now_.room.IsCrowdedBy(strangers),
          .tmpfs_bytes = std::min(room_.supply().in_tmpfs, strangers).count(),
          .spill_trouble = SpillTrouble(job)};
}

// Returns whether any running job could be parked or evicted.
bool Core::SetAllAside() {
  using Step = Measure::Step;
  bool any = false;
  for (Job* job : now_.running) {
    const Bytes size = job->attempt->usage.size;
    if (size < now_.tuning.smallest_victim || !job->CanSignal()) continue;
    const bool parks = job->CanPause() && job->CanMove(now_);
    if (!parks && !job->CanEvict()) continue;
    if (parks && !job->paused()) Apply({Step::kPause, job});
    Apply({parks ? Step::kPark : Step::kEvict, job, size});
    any = true;
  }
  return any;
}

// Decides how the job runs next. False if no rerun can help.
bool Core::ClimbLadder(Job& job, bool crowded, int& fewer_threads) {
  const Tuning& tuning = now_.tuning;
  const Attempt& run = *job.attempt;
  const Blame blame = run.verdict.blame;
  if (blame == Blame::kEviction) {
    job.alone = ++job.evictions >= tuning.evictions_before_alone;
    return true;
  }
  // Company that held next to nothing cannot have been the trouble.
  const bool had_room = OwnClaim().used + now_.others.used < now_.room.reserve / 4;
  // Others start beside even a lone job once it has gone idle.
  const bool joined =
      !had_room && !now_.running.empty() && now_.running.back()->attempt->started > run.started;
  const bool tried_alone =
      !joined && ((job.alone && job.deaths > 0) || (run.ended_by_us && had_room) || run.spilled);
  if (++job.deaths > tuning.most_deaths) return false;
  if (blame == Blame::kProcesses) {
    // Jobs that were already running fell to the same shortage.
    if (run.started >= most_running_set_at_) {
      most_running_ = std::max<size_t>(std::min(most_running_, now_.running.size() + 1) / 2, 1);
      most_running_set_at_ = run.ending_since;
    }
    return true;
  }

  job.alone = true;
  job.never_paused |= blame == Blame::kPause;
  job.awaits_strangers = true;
  if (!run.verdict.is_memory()) return true;
  // Idle jobs are not waited for, and a sprint can leave no time to park them.
  if (tried_alone && !had_room && blame == Blame::kMemory && SetAllAside()) return true;
  // Strangers that come and go may leave it room yet.
  const bool unlucky =
      crowded && !run.began_crowded && room_.strangers_still_for() < tuning.stranger_patience;
  const bool too_large =
      !crowded && (!run.had_company || run.peak > now_.room.capacity * tuning.filled_share);
  if (job.threads > 1 && blame == Blame::kMemory && (tried_alone || too_large)) {
    // What a ninja inside could not keep within memory leaves room for no half measure.
    fewer_threads = job.thread_cap = run.hosted_ninja ? 1 : job.threads / 2;
    job.awaits_strangers = false;
    Kind& kind = *job.kind;
    kind.thread_cap = std::min(kind.thread_cap, fewer_threads);
    kind.runs_nvcc |= run.ran_nvcc;
    // A compiler's command speaks for its siblings, but a script's does not.
    if (!job.restartable()) kind.threads_seen = std::max(kind.threads_seen, job.threads_seen);
    return true;
  }
  const bool filled_it = had_room && !crowded &&
                         run.peak > (now_.room.ceiling - now_.room.reserve) * tuning.filled_share;
  if (!job.too_large && job.CanMove(now_) && !run.served && !run.ended_by_us &&
      blame == Blame::kMemory && !unlucky && (tried_alone || filled_it)) {
    job.awaits_strangers = false;
    return job.too_large = true;
  }
  return !tried_alone || unlucky;
}

}  // namespace headroom
