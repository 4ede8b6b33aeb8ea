#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/headroom.h"
#include "host/real_machine.h"
#include "ninja/build/cancellation.h"
#include "ninja/build/edge_files.h"
#include "ninja/build/edge_jobs.h"
#include "ninja/build/job_slots.h"
#include "ninja/build/progress_meter.h"
#include "reports/timeline_recorder.h"

namespace headroom {

// What every round of one build shares.
struct BuildContext {
  const BuildOptions& options;
  BuildListener& listener;
  const Cancellation& cancellation;
  Suspension& suspension;
  std::chrono::steady_clock::time_point began;  // When the manifest began to load.
};

// The result of a build that `error` kept from beginning, or that a fatal one ended.
BuildResult ErrorResult(const Error& error);

// One round of a build: starts what the plan, the job slots and the governor all allow, waits for
// an attempt to end, deals with it completely, and repeats.
class BuildLoop {
 public:
  // `plan` has been scanned and has work.
  BuildLoop(const BuildContext& context, Workspace& workspace, Plan& plan, EdgeFiles& files,
            std::optional<Jobserver> jobserver);

  BuildResult Run(bool regenerating);

 private:
  struct Attempt {
    std::vector<std::string_view> outputs;
    std::string command;
    std::string description;
    std::vector<std::string> reasons;
    Seconds started{};
    AttemptFiles files;
  };

  Result<> StartGovernor(bool regenerating);
  BuildResult RunToEnd();

  Result<> StartReadyEdges();
  std::optional<EdgeId> Choose();
  Result<> Start(EdgeId edge);
  std::optional<Outcome> Wait();

  void PutBack(const Attempt& attempt);
  Result<> Finish(Attempt& attempt, Outcome& outcome);
  Result<> Count(const PlanChange& change);
  void WarnOfFullDisk(const Attempt& attempt);

  BuildResult Succeed() const;
  BuildResult Interrupt(int signal);
  BuildResult Stop(const Error& error);
  BuildResult GiveUp() const;
  void Abort(int signal);

  int running() const { return static_cast<int>(attempts_.size()); }
  bool HasFailedTooOften() const;
  Seconds Elapsed() const { return std::chrono::steady_clock::now() - context_.began; }
  std::optional<Seconds> LoggedDuration(EdgeId edge) const;
  JobInfo Describe(EdgeId edge, const Attempt& attempt) const;

  const BuildContext& context_;
  Workspace& workspace_;
  const Graph& graph_;
  Plan& plan_;
  EdgeFiles& files_;
  JobSlots slots_;
  ProgressMeter progress_;

  // A dry run has no governor or timeline. Its commands "end" in the order they started.
  std::optional<TimelineRecorder> timeline_;
  std::optional<KnownSizes> sizes_;  // Unset if memory is not governed.
  std::unordered_map<EdgeId, Attempt> attempts_;
  std::optional<RealMachine> machine_;
  std::optional<Governor> governor_;
  std::deque<EdgeId> pretended_;

  std::set<EdgeId> ready_phonies_;  // They never reach the governor.
  bool wants_token_ = false;
  int failures_ = 0;
  int last_failure_code_ = 1;
};

}  // namespace headroom
