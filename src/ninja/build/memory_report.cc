#include "ninja/build/memory_report.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/wording.h"

namespace headroom {
namespace {

constexpr Seconds kStatusInterval = 50ms;
// A shorter wait is only the time that it takes to see how large the first jobs are.
constexpr Seconds kNoticeableWait = 500ms;

std::string Expectation(const Estimate& estimate) {
  constexpr std::array kBases = {"declared", "learned", "like its siblings", "a first guess"};
  return Concat("expects ", FormatBytes(estimate.peak), " (",
                kBases[static_cast<size_t>(estimate.basis)], ")");
}

}  // namespace

void MemoryReport::Sampled(int startable, Bytes limit) {
  const Snapshot& now = scheduler_.snapshot();
  Bytes used;
  bool any_paused = false;
  running_.clear();
  for (const Attempt& job : now.running) {
    used += job.size;
    any_paused |= job.paused;
    running_.push_back({.id = Index(job.edge),
                        .output = catalog_.OutputOf(job.edge),
                        .age = (now.now - job.started).count(),
                        .bytes = job.size.count(),
                        .paused = job.paused});
  }
  summary_.peak_bytes = std::max(summary_.peak_bytes, used.count());

  // Keeping jobs off busy cores costs nothing. It is worth a word only if they would not have fit.
  const Hold hold = scheduler_.hold();
  const bool waiting = hold == Hold::kMemory || hold == Hold::kAlone || hold == Hold::kOthers;
  const bool kept_off = hold == Hold::kCores && used + now.others.used > now.room.capacity / 2;
  const Seconds elapsed = now.now - std::exchange(sampled_at_, now.now);
  if (waiting) unclaimed_wait_ += elapsed;
  if (waiting || kept_off || any_paused) held_back_ += elapsed;
  summary_.mattered |= held_back_ > kNoticeableWait;

  if (now.running.empty() || now.now - reported_at_ < kStatusInterval) return;
  reported_at_ = now.now;
  const Bytes budget = now.room.capacity - now.others.used;
  listener_.OnMemoryStatus({.used_bytes = used.count(),
                            .budget_bytes = limit > Bytes() ? std::max(budget, Bytes()).count() : 0,
                            .limit_bytes = limit.count(),
                            .waiting = waiting ? startable : 0,
                            .running = running_});
}

void MemoryReport::Started(const Candidate& job, bool threads_cut) {
  if (!explain_) return;
  explained_hold_ = {};
  std::string detail = Concat(Expectation(job.estimate), job.alone ? ", alone" : "");
  if (threads_cut || job.threads > 1) {
    detail += Concat(threads_cut ? ", cut to " : ", ", Counted(job.threads, "thread"));
  }
  Explain("start", job.edge, detail);
}

void MemoryReport::Held() {
  const Candidate& job = scheduler_.held();
  const std::pair hold(scheduler_.hold(), job.edge);
  if (!explain_ || std::exchange(explained_hold_, hold) == hold) return;
  constexpr std::array kReasons = {"",
                                   "it would not fit",
                                   "the cores are busy",
                                   "its pool is full",
                                   "a job must run alone",
                                   "another ninja goes first"};
  Explain("hold", job.edge,
          Concat(kReasons[static_cast<size_t>(hold.first)], "; ", Expectation(job.estimate)));
}

void MemoryReport::Applied(const Measure& measure) {
  if (!explain_) return;
  constexpr std::array kVerbs = {"brake", "release", "release", "evict", "end"};
  const Attempt& job = scheduler_.attempt(measure.edge);
  Explain(kVerbs[static_cast<size_t>(measure.kind)], job.edge,
          Concat(measure.kind == Measure::Kind::kParole ? "paused too long; " : "", "holds ",
                 FormatBytes(job.size), " after ", Fixed(job.work.count(), 1), " s, grows ",
                 FormatBytes(job.growth), "/s, ", Expectation(job.estimate)));
}

void MemoryReport::Finished(EdgeId edge, Bytes peak) {
  summary_.peak_bytes = std::max(summary_.peak_bytes, peak.count());
  if (peak.count() <= summary_.heaviest_bytes) return;
  summary_.heaviest_bytes = peak.count();
  summary_.heaviest_output = catalog_.OutputOf(edge);
}

void MemoryReport::Evicted(const Attempt& job, const Retry& retry) {
  ++summary_.evictions;
  summary_.mattered = true;
  listener_.OnEvicted(SetbackOf(job, retry, "was ended to make room"));
}

void MemoryReport::Retried(const Attempt& job, const Retry& retry, std::string_view what,
                           bool surely_memory) {
  ++summary_.reruns;
  summary_.mattered |= surely_memory;
  Setback setback = SetbackOf(job, retry, what);
  setback.surely_memory = surely_memory;
  if (explain_) Explain("rerun", job.edge, Concat(what, " at ", FormatBytes(job.peak)));
  listener_.OnRetried(setback);
}

void MemoryReport::GaveUp(Shortfall shortfall) {
  if (explain_) {
    listener_.OnMemoryDecision(Concat("give up ", shortfall.output, ": ", shortfall.what_happened,
                                      " at ", FormatBytes(Bytes(shortfall.reached_bytes))));
  }
  summary_.mattered = true;
  summary_.shortfalls.push_back(std::move(shortfall));
}

Setback MemoryReport::SetbackOf(const Attempt& job, const Retry& retry, std::string_view what) {
  summary_.lost_seconds += job.work.count();
  Setback setback{.id = Index(job.edge),
                  .output = catalog_.OutputOf(job.edge),
                  .what_happened = what,
                  .reached_bytes = job.peak.count(),
                  .lost_seconds = job.work.count(),
                  .threads = retry.fewer_threads};
  if (retry.alone) setback.next = Setback::Next::kAlone;
  if (retry.fewer_threads > 0) setback.next = Setback::Next::kWithFewerThreads;
  return setback;
}

void MemoryReport::Explain(std::string_view verb, EdgeId edge, std::string_view detail) {
  const Snapshot& now = scheduler_.snapshot();
  const Claim own = scheduler_.OwnClaim();
  const bool limited = now.room.capacity < Bytes::Unlimited() / 2;
  listener_.OnMemoryDecision(
      Concat(verb, " ", catalog_.OutputOf(edge), ": ", detail, "; ", now.running.size(),
             " running hold ", FormatBytes(own.used), " and may add ", FormatBytes(own.yet_to_grow),
             ", ", limited ? FormatBytes(now.room.free) + " free" : "no limit known",
             now.room.thrashing ? ", thrashing" : ""));
}

}  // namespace headroom
