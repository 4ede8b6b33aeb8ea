// The end of an attempt: its verdict, what it teaches, and how the job runs next.
#include <algorithm>

#include "base/text.h"
#include "governor/core.h"
#include "governor/lessons.h"

namespace headroom {
namespace {

std::string SpillTrouble(const Job& job) {
  if (job.move_trouble.empty()) return "";
  return Concat(job.attempt->moves.has_spilled() ? "spilling it failed: "
                                                 : "it could not be spilled to disk: ",
                job.move_trouble);
}

// How the job would be got out of another's way, if it is in the way and can be.
std::optional<Decision::Step> WayToSetAside(const Snapshot& now, const Job& job) {
  if (job.size() < now.tuning.trifle) return std::nullopt;
  if (job.can_pause() && job.CanMove(now)) return Decision::Step::kPark;
  if (job.handling() == Handling::kEvict) return Decision::Step::kEvict;
  return std::nullopt;
}

Evidence EvidenceOf(const Snapshot& now, const Job& job, const Exit& exit) {
  const Tuning& tuning = now.tuning;
  const Clues& clues = job.clues();
  const auto was_lately = [&](std::optional<Seconds> since) {
    return since && *since <= tuning.shortage_echo;
  };
  return {.exit_code = exit.code,
          .cause = exit.cause,
          .is_direct = exit.is_direct,
          .traits = job.spec.traits,
          .silent = Trim(exit.output).empty(),
          .lost_process = clues.lost_process,
          .memory_was_short = was_lately(clues.since_short),
          .memory_was_low = was_lately(clues.since_low),
          .allocations_limited = exit.allocation_limit.has_value(),
          .processes_limited = exit.process_limit && *exit.process_limit < tuning.few_processes,
          .had_company = clues.had_company,
          .was_paused = clues.was_paused && !job.plan.never_paused && job.may_rerun(),
          .ran_compiler = clues.ran_compiler,
          .served = job.seen().served,
          .peak = job.seen().peak};
}

}  // namespace

void Core::Exited(Seconds time, JobId id, const Exit& exit, const OutputSigns& signs,
                  uint64_t kernel_kills) {
  Job& job = jobs_.at(id);
  Attempt& run = *job.attempt;
  ConcludeParts(&job);
  run.meter.Close(job.clues().hosted_ninja ? Bytes() : exit.peak, exit.moves.moved,
                  time - std::max(now_.time, run.started));
  if (job.ending()) return;
  if (stage_ == Stage::kAllTold) return End(time, job, Action::kTerminate);
  if (stage_ == Stage::kStopping) return;
  if (exit.moves.has_killed) return BlameDisk(time, job, exit.moves);
  if (exit.succeeded()) return;
  if (!job.may_rerun()) {
    const PastParts& parts = past_parts_[id];
    if (!now_.is_ending) notices_.MayHaveTimedOut(parts.longest_paused);
    if (!parts.killed.empty()) {
      run.verdict = {Blame::kMemory};
      return;
    }
  }

  // No sample need have shown the victim gone, since the job may end right after it.
  kills_.Count(time, kernel_kills);
  if (kills_.Took(time, job.clues(), exit.peak, now_.tuning)) run.witness.NoteLostProcess();
  Evidence evidence = EvidenceOf(now_, job, exit);
  evidence.signs = signs;
  evidence.kernel_killed = kernel_kills > job.clues().kernel_kills_at_start;
  evidence.duration = time - run.started;
  run.verdict = Judge(evidence, now_.tuning);
  // A job that fails in doubt even when it is rerun alone has failed.
  if (run.verdict.blame == Blame::kUnsure && job.plan.alone && job.plan.deaths > 0) {
    run.verdict = {};
  }
  if (run.verdict.stands()) return;
  // Only the job's own death for memory says where a limit lies, not a stranger's while it ran.
  if (run.verdict.blame == Blame::kMemory && !evidence.memory_was_short && !evidence.served &&
      !run.moves.has_spilled() && CouldBeKernelsVictim(evidence, now_.tuning)) {
    room_.LearnFromKill(run.started, evidence.peak, evidence.kernel_killed);
  }
  if (job.may_rerun()) End(time, job, Action::kTerminate);
}

// A process of the job was killed, since it could not go on without what was on disk. However the
// rest of the job takes that, the attempt must not pass.
void Core::BlameDisk(Seconds time, Job& job, const MoveProgress& moves) {
  job.move_trouble = moves.trouble;
  Attempt& run = *job.attempt;
  run.verdict = run.moves.has_spilled() || !job.may_rerun()
                    ? Verdict{Blame::kMemory, "could not go on"}
                    : Verdict{Blame::kEviction, "could not be brought back from disk"};
  run.verdict.is_our_doing = true;
  if (job.may_rerun()) End(time, job, Action::kTerminate);
  if (job.host == nullptr) return;
  run.witness.NoteLostProcess();
  if (job.host->may_rerun()) BlameDisk(time, Edit(job.host), moves);
}

void Core::Conclude(Outcome& outcome) {
  Job& job = jobs_.at(outcome.job);
  const Attempt& run = *job.attempt;
  std::erase(now_.running, &job);
  stirred_at_ = now_.time;
  outcome.waited = run.waited;
  outcome.bus_error = run.verdict.blame == Blame::kDisk;
  notices_.Moved(job, outcome.exit.succeeded() && !job.ending());
  if (stage_ != Stage::kBuilding) {
    if (job.ending()) outcome.standing = Outcome::Standing::kVoid;
  } else if (run.verdict.stands()) {
    ConcludeFinished(job, outcome);
  } else {
    ConcludeDeath(job, outcome);
  }
  job.state =
      outcome.standing == Outcome::Standing::kVoid ? Job::State::kPlanned : Job::State::kDone;
  job.attempt.reset();
  past_parts_.erase(job.id);
}

void Core::ConcludeFinished(Job& job, Outcome& outcome) {
  const std::optional<Lesson> lesson = LessonOf(now_, job);
  if (!lesson) return;
  const JobRecord& record = lesson->record;
  if (!record.lower_bound && lesson->source != Lesson::Source::kEarlierBuild) {
    outcome.record = record;
  }
  if (!outcome.exit.succeeded()) return;
  notices_.Learned(job, record);
  if (lesson->source == Lesson::Source::kMeasured) job.kind->NoteFinished(now_.tuning, job, record);
}

void Core::ConcludeDeath(Job& job, Outcome& outcome) {
  const Attempt& run = *job.attempt;
  const Verdict& verdict = run.verdict;
  const Clues& clues = job.clues();
  // Whatever its command said, this is how many parts it really worked on.
  if (verdict.is_memory() && !run.narrowed && clues.most_at_once > job.threads) {
    job.threads = job.plan.threads_seen = clues.most_at_once;
  }
  const Bytes before = WithThreads(now_.tuning, job.plan.at_least, job.threads).peak;
  job.plan.at_least = {.peak = std::max(job.seen().peak, before), .threads = job.threads};
  if (verdict.is_memory() && !clues.hosted_ninja && !job.seen().served) {
    notices_.Learned(job, LowerBoundOf(now_, job));
  }

  const Bytes strangers = StrangersAtDeath(job);
  const auto [plan, remedy] = Climb(job.plan, DeathOf(job, strangers), now_.tuning);
  if (job.may_rerun() && remedy != Remedy::kNone) {
    job.plan = plan;
    if (remedy == Remedy::kFewerJobs) admission_.HalveWidth(run.started, run.ended_at);
    if (remedy == Remedy::kClearTheWay) ClearTheWay();
    if (remedy == Remedy::kFewerThreads) job.kind->NoteNarrowed(job);
    outcome.standing = Outcome::Standing::kVoid;
    return notices_.SetBack(job, remedy == Remedy::kFewerThreads ? plan.most_threads : 0);
  }
  if (!verdict.is_memory()) return;

  outcome.standing = Outcome::Standing::kCutShort;
  // Whatever ended it, the build must not pass for interrupted, nor the job for done.
  Exit& exit = outcome.exit;
  if (verdict.is_our_doing || exit.is_direct) {
    exit = {Exit::kKilledCode, Exit::Cause::kKilled, true, {}, std::move(exit.output)};
  }
  std::vector<Shortfall> shortfalls = std::move(past_parts_[job.id].killed);
  if (job.may_rerun() || shortfalls.empty()) shortfalls = {ShortfallOf(job, strangers)};
  if (verdict.blame == Blame::kAllocationLimit && exit.allocation_limit) {
    shortfalls.front().limit = *exit.allocation_limit;
    shortfalls.front().filled_it = false;
  }
  for (Shortfall& shortfall : shortfalls) notices_.GaveUp(job, std::move(shortfall));
}

Death Core::DeathOf(const Job& job, Bytes strangers) const {
  const Attempt& run = *job.attempt;
  const Room& room = now_.room;
  const Bytes most = (room.ceiling - room.reserve) * (1 - now_.tuning.crowding_share);
  Death death{.blame = run.verdict.blame,
              .threads = job.threads,
              .ended_by_us = run.verdict.is_our_doing,
              .spilled = run.moves.has_spilled(),
              .could_spill = job.CanMove(now_) && !job.seen().served,
              .hosted_ninja = job.clues().hosted_ninja,
              .filled_memory = job.seen().peak > most};

  Bytes held = now_.others.used;
  for (const Job* other : now_.running) {
    held += other->size();
    death.company_can_move |= WayToSetAside(now_, *other).has_value();
  }
  if (held >= room.At(Pressure::kCritical)) {
    const bool joined =
        !now_.running.empty() && now_.running.back()->attempt->started > run.started;
    death.company = joined ? Death::Company::kJoined : Death::Company::kOlder;
  } else if (job.clues().had_company) {
    death.company = Death::Company::kGone;
  }
  if (room.IsCrowdedBy(strangers)) {
    const bool may_leave =
        !job.clues().began_crowded && room_.strangers_still_for() < now_.tuning.stranger_patience;
    death.strangers = may_leave ? Death::Strangers::kPassing : Death::Strangers::kStaying;
  }
  return death;
}

void Core::ClearTheWay() {
  for (const Job* job : now_.running) {
    const std::optional<Decision::Step> step = WayToSetAside(now_, *job);
    if (step == Decision::Step::kPark && !job->paused()) Apply({Decision::Step::kPause, job});
    if (step) Apply({*step, job, job->size()});
  }
}

// Strangers may have come between the last sample and the death. Had the job been any larger, they
// could not have held as much.
Bytes Core::StrangersAtDeath(const Job& job) {
  const Bytes peak = job.seen().peak;
  const Bytes rest = now_.room.limit - peak;
  const Bytes strangers =
      std::clamp(rest, Bytes(), std::max(job.clues().beside_strangers, room_.StrangersAfter(peak)));
  const bool had_room =
      !job.clues().since_low && rest - strangers > now_.room.limit * now_.tuning.low_share;
  return had_room ? Bytes() : strangers;
}

Shortfall Core::ShortfallOf(const Job& job, Bytes strangers) const {
  return {.output = std::string(job.spec.name),
          .what_happened = std::string(job.attempt->verdict.what_happened),
          .reached_bytes = job.seen().peak.count(),
          .others_bytes = strangers.count(),
          .limit = room_.Limit(),
          .ran_alone = job.may_rerun(),
          .filled_it = !now_.room.IsCrowdedBy(strangers),
          .tmpfs_bytes = std::min(room_.supply().in_tmpfs, strangers).count(),
          .spill_trouble = SpillTrouble(job)};
}

}  // namespace headroom
