// Words what the governor does for its client. Nothing is delivered here: notices wait until the
// client's thread takes them, so that a slow listener never holds up the watcher.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "governor/admission.h"
#include "governor/relief.h"

namespace headroom {

// Whom the governor tells, always on the client's thread.
struct Client {
  MemoryListener& listener;
  // Is given what later builds should know. A lower bound comes with each large step of a job's
  // growth, so that even a build that is killed teaches the next.
  std::function<void(JobId, const JobRecord&)> learn;
  // These are for the parts of a job that shows them.
  std::function<void(JobId)> part_found{};
  std::function<void(JobId, bool was_killed, Bytes peak)> part_ended{};
};

using Notice = std::function<void(const Client&)>;

// In each of a summary's lists. Under a guard, jobs come without end.
inline constexpr size_t kMostNamedJobs = 1000;

class Notices {
 public:
  Notices(const Snapshot& now, bool explain) : now_(now), explain_(explain) {}

  // `startable` is how many jobs the client's own limits would start now.
  void Sampled(Hold hold, int startable, Bytes limit);
  void Started(const Job& job);
  void Found(const Job& part);
  void Ended(const Job& part, const std::optional<JobRecord>& record);
  void LeftBehind(const Job& part);  // With memory on disk, so that it cannot outlive us.
  void MayHaveTimedOut(const std::pair<Seconds, std::string>& longest_paused_part);
  void Held(Hold hold, const Job& job);
  void Applied(const Decision& decision);
  void Learned(const Job& job, const JobRecord& record);
  // The attempt did not count, and the job's plan says how it runs next.
  void SetBack(const Job& job, int fewer_threads);
  void CannotPark(const Job& job);                // Says why, the first time.
  void Moved(const Job& job, bool has_finished);  // At the end of each attempt.
  void Spilling(const Job& job, MemoryLimit limit);
  void GaveUp(const Job& job, Shortfall shortfall);

  // For how long memory has held jobs back since the last call.
  Seconds TakeWait() { return std::exchange(unclaimed_wait_, 0s); }
  bool empty() const { return !status_ && notices_.empty(); }
  std::vector<Notice> Take();
  // It holds only what the notices do not show. The totals are added up from those, in the reports.
  const MemorySummary& summary() const { return summary_; }

 private:
  void Status(int waiting, Bytes used, Bytes limit);
  void Warn(std::string text);
  void Explain(std::string_view verb, const Job& job, std::string_view detail);

  const Snapshot& now_;
  bool explain_;
  std::vector<Notice> notices_;
  Notice status_;  // Only the latest is kept.

  MemorySummary summary_;
  bool said_why_not_parked_ = false;
  std::optional<Seconds> began_at_;
  Seconds reported_at_{};
  std::array<int, 3> reported_counts_{};  // Of the jobs that were paused, parked and waiting.
  Seconds held_back_{};
  Seconds unclaimed_wait_{};
  std::pair<Hold, const Job*> explained_hold_{};
};

}  // namespace headroom
