// What `headroom run` keeps of a build, and what it says of it at the end. The ninjas below it keep
// runs of their own and print no summary, so its summary is of them too.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "base/ids.h"
#include "governor/machine.h"
#include "guard/part_name.h"
#include "reports/timeline_recorder.h"

namespace headroom {

class GuardRecord {
 public:
  // `program` is the name of the command that is run. `summary_so_far` is set for a service.
  GuardRecord(std::string_view program, MemoryListener& listener,
              std::function<MemorySummary()> summary_so_far);

  std::string Variable() const;  // For the command, so that its ninjas know their build.
  bool is_outermost() const { return is_outermost_; }
  TimelineRecorder& timeline() { return timeline_; }
  void Started(JobId job, const NamedPart& part);
  // A guard may run for months, so from time to time it lets go of all but the latest jobs.
  bool IsFull() const;
  void TurnOver(const MemorySummary& own);
  MemorySummary Close(const MemorySummary& own);

 private:
  const bool is_outermost_;
  const bool is_of_service_;
  const RunOrigin origin_;
  std::unordered_map<uint32_t, JobFacts> facts_;
  std::unordered_map<std::string, uint32_t> makers_;  // By the name of the file, without folders.
  TimelineRecorder timeline_;
};

}  // namespace headroom
