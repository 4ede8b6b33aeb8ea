// Keeps a build's timeline. It stands between the governor and the build's own listener.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/memory_events.h"
#include "reports/recent_builds.h"
#include "reports/timeline.h"

namespace headroom {

// What only the client knows of a job that has run.
struct JobFacts {
  std::string name;  // As in a profile.
  std::string outline;
  std::vector<uint32_t> after;  // The ids of jobs that had to finish first.
};

struct RecorderSettings {
  RunOrigin origin;
  // Where the timeline is left besides the per-user store, if anywhere: a path from `directory`.
  int directory = -1;
  std::string path{};
  std::function<JobFacts(uint32_t id)> describe;
  // For a service, which has no end to wait for: every save is then as complete as the last.
  // Without it, `describe` is called only at the end.
  std::function<MemorySummary()> summary_so_far{};
};

class TimelineRecorder final : public MemoryListener {
 public:
  // Passes every event on to `next`.
  TimelineRecorder(RecorderSettings settings, MemoryListener& next)
      : settings_(std::move(settings)), next_(next) {}

  void Started(uint32_t id, std::string_view output);
  // A build whose compiles a cache serves stays small, and CI will still ask for its report.
  void KeepHoweverSmall() { worth_keeping_ = true; }
  void Learned(uint32_t id, const JobRecord& record);
  void ForgetSizesSeen(uint32_t id);  // Only the peak that it finishes with is to count.
  // Not for an attempt that was withdrawn: its setback has ended it already.
  void Finished(uint32_t id, bool succeeded, Bytes peak, Seconds waited);

  void OnMemoryStatus(const MemoryStatus& status) override;
  void OnEvicted(const Setback& setback) override;
  void OnRetried(const Setback& setback) override;
  void OnMemoryDecision(std::string_view text) override { next_.OnMemoryDecision(text); }
  void OnSpilling(const Spilling& job) override { next_.OnSpilling(job); }
  void OnMemoryWarning(std::string_view text) override { next_.OnMemoryWarning(text); }

  // Saves the timeline, and returns `summary` with the totals that reports will show. A long build
  // also saves it now and then, in case it is killed.
  MemorySummary Close(const MemorySummary& summary);
  // Ends this run of the build and begins another, with the jobs that are running. The run before
  // this one is deleted, so the store always holds the last two.
  void TurnOver(const MemorySummary& summary);

  size_t attempts() const { return timeline_.attempts.size(); }
  Seconds Now() const { return std::chrono::steady_clock::now() - began_; }  // In this run.
  bool IsRunning(uint32_t id) const { return running_.contains(id); }

 private:
  struct Running {
    Timeline::Attempt attempt;
    bool paused = false;
    bool parked = false;
  };

  void FillHeading(const MemorySummary& summary);
  void SetBack(const Setback& setback, Timeline::Ending ending);
  void End(uint32_t id, Timeline::Ending ending, Bytes peak);
  void AddDetails();
  void Save(bool last);

  RecorderSettings settings_;
  MemoryListener& next_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  Seconds next_save_ = 2s;
  std::unordered_map<uint32_t, Running> running_;
  Timeline timeline_;
  bool worth_keeping_ = false;
  bool is_saved_ = true;  // No job has run since the last save.
  std::optional<RunOrigin> last_run_;
  MemorySummary before_;  // When this run began.
};

}  // namespace headroom
