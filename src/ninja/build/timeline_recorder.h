// Keeps the build's timeline. It stands between the supervisor and the build's own listener.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "engine/memory_events.h"
#include "ninja/store/timeline.h"

namespace headroom {

class TimelineRecorder final : public MemoryListener {
 public:
  // Passes every event on to `next`. `path` is relative to the open `directory`.
  TimelineRecorder(int directory, std::string path, MemoryListener& next);

  // `output` must last as long as the recorder.
  void Started(EdgeId edge, std::string_view output);
  // Not for an attempt that was withdrawn: its setback has ended it already.
  void Finished(EdgeId edge, bool succeeded, const JobMemory& memory);

  void OnMemoryStatus(const MemoryStatus& status) override;
  void OnEvicted(const Setback& setback) override;
  void OnRetried(const Setback& setback) override;
  void OnMemoryDecision(std::string_view text) override { next_.OnMemoryDecision(text); }
  void OnSpilling(const Spilling& job) override { next_.OnSpilling(job); }
  void OnMemoryWarning(std::string_view text) override { next_.OnMemoryWarning(text); }
  // Saves the timeline. A long build also saves it now and then, in case it is killed.
  void OnMemorySummary(const MemorySummary& summary) override;

 private:
  struct Running {
    std::string_view output;
    Seconds start{};
    Bytes peak;
  };

  Seconds Now() const { return std::chrono::steady_clock::now() - began_; }
  void End(uint32_t id, Timeline::Ending ending, Bytes peak, Seconds waited);
  void Save();

  int directory_;
  std::string path_;
  MemoryListener& next_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  Seconds next_save_ = 2s;
  std::unordered_map<uint32_t, Running> running_;
  Timeline timeline_;
};

}  // namespace headroom
