#include "governor/notices.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/wording.h"
#include "governor/estimates.h"
#include "governor/line.h"

namespace headroom {
namespace {

// Each wakes the client. So they are frequent only in a young build, or when there is news.
constexpr Seconds kSoonestStatus = 50ms;
constexpr Seconds kLatestStatus = 400ms;
constexpr double kStatusesInBuild = 40;
// A shorter wait is only the time that it takes to see how large the first jobs are.
constexpr Seconds kNoticeableWait = 500ms;

std::string Expectation(const Job& job) {
  constexpr std::array kBases = {"declared", "learned", "like its siblings", "a first guess"};
  return Concat("expects ", FormatBytes(job.estimate.peak), " (",
                kBases[static_cast<size_t>(job.estimate.basis)], ")");
}

}  // namespace

void Notices::Sampled(Hold hold, int startable, Bytes limit) {
  Bytes used;
  int paused = 0;
  int parked = 0;
  for (const Job* job : now_.running) {
    used += job->size();
    paused += job->paused() ? 1 : 0;
    parked += job->is_parked() ? 1 : 0;
  }
  summary_.peak_bytes = std::max(summary_.peak_bytes, used.count());

  // Keeping jobs off busy cores costs nothing. It is worth a word only if they would not have fit.
  const bool waiting = hold == Hold::kMemory || hold == Hold::kAlone || hold == Hold::kOthers;
  const Bytes claimed = used + now_.others.used + now_.others.yet_to_grow;
  const bool kept_off = hold == Hold::kCores && claimed > now_.room.capacity / 2;
  if (waiting) unclaimed_wait_ += now_.since_last;
  if (waiting || kept_off || paused > 0) held_back_ += now_.since_last;
  summary_.mattered |= held_back_ > kNoticeableWait;

  if (now_.running.empty() && !waiting) return;
  if (!began_at_) began_at_ = now_.time;
  const std::array counts = {paused, parked, waiting ? startable : 0};
  const Seconds quiet =
      std::clamp((now_.time - *began_at_) / kStatusesInBuild, kSoonestStatus, kLatestStatus);
  if (now_.time - reported_at_ < (counts == reported_counts_ ? quiet : kSoonestStatus)) return;
  reported_at_ = now_.time;
  reported_counts_ = counts;
  Status(waiting ? startable : 0, used, limit);
}

void Notices::Status(int waiting, Bytes used, Bytes limit) {
  std::vector<RunningJob> running;
  std::vector<std::string> names;  // A part may be gone by the time that this is delivered.
  Bytes drivers = now_.room.is_machine ? Bytes() : now_.room.strangers;
  for (const Job* job : now_.running) {
    const Usage& usage = job->seen().usage;
    if (StartsParts(*job) && job->whole().spec.shows_parts) drivers += job->size();
    const Job& shown = job->shown();
    if (&shown == job) {
      names.emplace_back(job->spec.name);
      running.push_back({.id = Index(job->id),
                         .age = (now_.time - job->attempt->started).count(),
                         .computed_seconds = usage.user_cpu.count(),
                         .hosts_build = usage.hosts_ninja ||
                                        (job->host != nullptr && job->clues().hosted_ninja)});
    }
    RunningJob& entry = &shown == job
                            ? running.back()
                            : *std::ranges::find(running, Index(shown.id), &RunningJob::id);
    entry.bytes += job->size().count();
    entry.paused |= job->paused();
    entry.spilled_bytes += usage.moves.spilled.count();
    entry.parked_bytes += usage.moves.parked.count();
  }
  const bool limited = limit < Bytes::Unlimited();
  const Bytes budget = std::max(now_.room.capacity - now_.others.used, Bytes());
  MemoryStatus status{.used_bytes = used.count(),
                      .budget_bytes = limited ? budget.count() : 0,
                      .limit_bytes = limited ? limit.count() : 0,
                      .waiting = waiting,
                      .other_builds_bytes = now_.others.used.count(),
                      .cores = now_.cores,
                      .driver_bytes = drivers.count()};
  status_ = [status, running = std::move(running),
             names = std::move(names)](const Client& to) mutable {
    for (size_t i = 0; i < names.size(); ++i) running[i].output = names[i];
    status.running = running;
    to.listener.OnMemoryStatus(status);
  };
}

void Notices::Started(const Job& job) {
  if (!explain_ || job.spec.shows_parts) return;
  explained_hold_ = {};
  std::string detail = Concat(Expectation(job), job.plan.alone ? ", alone" : "");
  if (job.attempt->narrowed || job.threads > 1) {
    detail +=
        Concat(job.attempt->narrowed ? ", narrowed to " : ", ", Counted(job.threads, "thread"));
  }
  Explain("start", job, detail);
}

void Notices::Found(const Job& part) {
  if (&part.shown() != &part) return;
  notices_.emplace_back([id = part.id](const Client& to) { to.part_found(id); });
}

void Notices::Ended(const Job& part, const std::optional<JobRecord>& record) {
  if (&part.shown() != &part) return;
  notices_.emplace_back([id = part.id, was_killed = part.clues().lost_process,
                         peak = record ? record->peak : Bytes()](const Client& to) {
    to.part_ended(id, was_killed, peak);
  });
}

void Notices::LeftBehind(const Job& part) {
  Warn(Concat(part.spec.name, " was left running with memory on disk, and ends with this build"));
}

void Notices::Warn(std::string text) {
  notices_.emplace_back(
      [text = std::move(text)](const Client& to) { to.listener.OnMemoryWarning(text); });
}

void Notices::MayHaveTimedOut(const std::pair<Seconds, std::string>& longest_paused_part) {
  const auto& [time, name] = longest_paused_part;
  if (time < now_.tuning.brief || time.count() <= summary_.long_paused_seconds) return;
  summary_.mattered = true;
  summary_.long_paused = name;
  summary_.long_paused_seconds = time.count();
}

void Notices::Held(Hold hold, const Job& job) {
  const std::pair<Hold, const Job*> held(hold, &job);
  if (!explain_ || std::exchange(explained_hold_, held) == held) return;
  constexpr std::array kReasons = {"",
                                   "it would not fit",
                                   "the cores are busy",
                                   "its pool is full",
                                   "a job must run alone",
                                   "another ninja goes first"};
  Explain("hold", job, Concat(kReasons[static_cast<size_t>(hold)], "; ", Expectation(job)));
}

void Notices::Applied(const Decision& decision) {
  if (!explain_) return;
  constexpr std::array kVerbs = {"pause",  "resume",   "park",  "bring back", "spill",
                                 "divide", "set back", "evict", "end"};
  const Job& job = *decision.job;
  Explain(kVerbs[static_cast<size_t>(decision.step)], job,
          Concat(decision.size > Bytes() ? FormatBytes(decision.size) + "; " : "", "holds ",
                 FormatBytes(job.size()), " after ", Fixed(job.seen().work.count(), 1),
                 " s, grows ", FormatBytes(job.seen().growth), "/s, ", Expectation(job)));
}

void Notices::Learned(const Job& job, const JobRecord& record) {
  if (&job.shown() != &job || job.spec.shows_parts) return;
  notices_.emplace_back([id = job.id, record](const Client& to) { to.learn(id, record); });
}

void Notices::SetBack(const Job& job, int fewer_threads) {
  const Attempt& run = *job.attempt;
  const bool evicted = run.verdict.blame == Blame::kEviction;
  Setback setback{.id = Index(job.id),
                  .output = job.spec.name,
                  .what_happened = run.verdict.what_happened,
                  .surely_memory = evicted || run.verdict.is_memory(),
                  .reached_bytes = job.seen().peak.count(),
                  .lost_seconds = job.seen().usage.cpu.count(),
                  .threads = fewer_threads,
                  .is_nvcc = job.spec.traits.nvcc || job.kind->runs_nvcc()};
  if (job.plan.alone) setback.next = Setback::Next::kAlone;
  if (fewer_threads > 0) setback.next = Setback::Next::kWithFewerThreads;
  summary_.mattered |= setback.surely_memory;
  if (!evicted) {
    Explain("rerun", job, Concat(setback.what_happened, " at ", FormatBytes(job.seen().peak)));
  }
  notices_.emplace_back([setback, evicted](const Client& to) {
    evicted ? to.listener.OnEvicted(setback) : to.listener.OnRetried(setback);
  });
}

void Notices::CannotPark(const Job& job) {
  if (std::exchange(said_why_not_parked_, true)) return;
  const std::string_view reason = !now_.room.may_move         ? "--memory-spill is off"
                                  : !job.move_trouble.empty() ? std::string_view(job.move_trouble)
                                  : !job.can_pause()          ? "it has failed after a pause"
                                                              : "its memory is shared or locked";
  Warn(Concat("ending ", job.spec.name, " to make room, since it cannot be parked: ", reason));
}

void Notices::Moved(const Job& job, bool has_finished) {
  const Moves& moves = job.attempt->moves;
  summary_.moved_bytes += job.seen().usage.moves.moved.count();
  summary_.parked += moves.has_parked() ? 1 : 0;
  summary_.mattered |= moves.has_parked();
  if (!has_finished || !moves.has_spilled()) return;
  const Bytes held = job.seen().peak * now_.tuning.learned_allowance + now_.room.strangers;
  const Bytes enough = LimitFor(now_.tuning, held, now_.room.group_kill);
  summary_.spilled.push_back({std::string(job.spec.name), job.seen().peak.count(), enough.count()});
  if (summary_.spilled.size() <= kMostNamedJobs) return;
  summary_.spilled.erase(std::ranges::min_element(summary_.spilled, {}, &SpilledJob::enough_bytes));
}

void Notices::Spilling(const Job& job, MemoryLimit limit) {
  summary_.mattered = true;
  const bool is_known = job.learned() != nullptr && job.learned()->peak >= job.seen().peak;
  const headroom::Spilling spilling{
      .id = Index(job.shown().id),
      .bytes = (is_known ? job.learned()->peak : job.seen().peak).count(),
      .lower_bound = !is_known,
      .limit = std::move(limit),
      .folder = job.seen().usage.moves.folder};
  notices_.emplace_back([spilling, name = std::string(job.spec.name)](const Client& to) {
    headroom::Spilling named = spilling;
    named.output = name;
    to.listener.OnSpilling(named);
  });
}

void Notices::GaveUp(const Job& job, Shortfall shortfall) {
  Explain("give up", job, Concat(shortfall.what_happened, " at ", FormatBytes(job.seen().peak)));
  summary_.mattered = true;
  summary_.shortfalls.push_back(std::move(shortfall));
}

std::vector<Notice> Notices::Take() {
  if (status_) notices_.push_back(std::exchange(status_, nullptr));
  return std::exchange(notices_, {});
}

void Notices::Explain(std::string_view verb, const Job& job, std::string_view detail) {
  if (!explain_) return;
  Bytes used;
  Bytes yet_to_grow;
  for (const Job* other : now_.running) {
    used += other->size();
    yet_to_grow += other->paused() ? Bytes() : other->YetToGrow();
  }
  const bool limited = now_.room.capacity < Bytes::Unlimited() / 2;
  notices_.emplace_back(
      [text = Concat(verb, " ", job.spec.name, ": ", detail, "; ", now_.running.size(),
                     " running hold ", FormatBytes(used), " and may add ", FormatBytes(yet_to_grow),
                     ", ", limited ? FormatBytes(now_.room.free) + " free" : "no limit known",
                     now_.room.thrashing ? ", thrashing" : "")](const Client& to) {
        to.listener.OnMemoryDecision(text);
      });
}

}  // namespace headroom
