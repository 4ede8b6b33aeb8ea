#include "ninja/build/timeline_recorder.h"

#include <algorithm>
#include <utility>

#include "platform/directory.h"

namespace headroom {

TimelineRecorder::TimelineRecorder(int directory, std::string path, MemoryListener& next)
    : directory_(directory), path_(std::move(path)), next_(next) {}

void TimelineRecorder::Started(EdgeId edge, std::string_view output) {
  running_[Index(edge)] = {.output = output, .start = Now()};
}

void TimelineRecorder::Finished(EdgeId edge, bool succeeded, const JobMemory& memory) {
  End(Index(edge), succeeded ? Timeline::Ending::kDone : Timeline::Ending::kFailed,
      Bytes(memory.peak_bytes), Seconds(memory.waited_seconds));
}

void TimelineRecorder::OnMemoryStatus(const MemoryStatus& status) {
  Timeline::Sample sample{.time = Now(),
                          .used = Bytes(status.used_bytes),
                          .budget = Bytes(status.budget_bytes),
                          .limit = Bytes(status.limit_bytes),
                          .waiting = status.waiting};
  for (const RunningJob& job : status.running) {
    if (job.paused) ++sample.paused;
    if (const auto found = running_.find(job.id); found != running_.end()) {
      found->second.peak = std::max(found->second.peak, Bytes(job.bytes));
    }
  }
  timeline_.Add(sample);
  // Writing can block for long when memory is so short that jobs have been paused.
  if (sample.time >= next_save_ && sample.paused == 0) Save();
  next_.OnMemoryStatus(status);
}

void TimelineRecorder::OnEvicted(const Setback& setback) {
  End(setback.id, Timeline::Ending::kEvicted, Bytes(setback.reached_bytes), 0s);
  next_.OnEvicted(setback);
}

void TimelineRecorder::OnRetried(const Setback& setback) {
  End(setback.id, Timeline::Ending::kDied, Bytes(setback.reached_bytes), 0s);
  next_.OnRetried(setback);
}

void TimelineRecorder::OnMemorySummary(const MemorySummary& summary) {
  timeline_.set_limit_source(summary.limit.source);
  Save();
  next_.OnMemorySummary(summary);
}

void TimelineRecorder::End(uint32_t id, Timeline::Ending ending, Bytes peak, Seconds waited) {
  const auto job = running_.extract(id);
  if (job.empty()) return;
  const Running& running = job.mapped();
  timeline_.Add({.output = std::string(running.output),
                 .start = running.start,
                 .end = Now(),
                 .waited = waited,
                 .peak = std::max(peak, running.peak),
                 .ending = ending});
}

void TimelineRecorder::Save() {
  const Seconds now = Now();
  std::vector<Timeline::Attempt> unfinished;
  unfinished.reserve(running_.size());
  for (const auto& [id, job] : running_) {
    unfinished.push_back({.output = std::string(job.output),
                          .start = job.start,
                          .end = now,
                          .peak = job.peak,
                          .ending = Timeline::Ending::kUnfinished});
  }
  if (unfinished.empty() && timeline_.attempts().empty()) return;

  // Renaming over or truncating a file makes ext4 write it out at once, which would double the time
  // of a small build. A report is not worth that, nor worth failing a build for.
  const Result<Fd> file = OpenAt(directory_, path_, OpenFor::kReplacing);
  if (file.ok()) static_cast<void>(WriteAll(file->get(), timeline_.Format(unfinished)));

  constexpr double kSecondsPerAttempt = 0.002;  // Keeps saving far below 1% of a core.
  next_save_ =
      now + 2s + Seconds(kSecondsPerAttempt * static_cast<double>(timeline_.attempts().size()));
}

}  // namespace headroom
