// What is known of a build's need for memory, and of the memory there is: the facts of -t memory.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "engine/memory_events.h"
#include "ninja/store/workspace.h"
#include "reports/needs.h"
#include "sizes/profile.h"

namespace headroom {

struct MeasuredEdge {
  EdgeId edge;
  std::string kind;
  JobRecord record;
  std::string_view source;  // "log", "profile" or "history".
};

struct KindTotal {
  std::string kind;
  int jobs = 0;
  Bytes largest;
  Bytes median;
  Seconds time{};
  bool lower_bound = false;  // One of the jobs never finished.
};

struct MemorySupply {
  Bytes limit;  // Zero if none can be found.
  std::string limit_source;
  Bytes available;  // Of the limit, now.
  std::string sensed;
  int processors = 1;
};

MemorySupply SurveySupply(const MemorySettings& settings);

struct MemorySurvey : MemorySupply {
  std::vector<MeasuredEdge> edges;  // The heaviest first.
  int unmeasured_edges = 0;
  std::vector<SizedJob> jobs;    // By EdgeId.
  std::vector<KindTotal> kinds;  // The one with the heaviest job first.
  Bytes least;                   // With any less, the heaviest job cannot run.
  MemoryNeeds needs;
  Profile profile;
  std::vector<std::string> shipped_profiles;  // In words.
};

// Without names: the default build and whatever else has been built here, but not the likes of
// CMake's `help` target, which would only ever count as unmeasured.
Result<std::vector<EdgeId>> EdgesToSurvey(const Workspace& workspace,
                                          std::span<const std::string> names);

// What pip, make and the like held beside the last build here.
Bytes DriversOf(const Workspace& workspace);

Result<MemorySurvey> SurveyMemory(const Workspace& workspace, std::span<const EdgeId> edges,
                                  const MemorySettings& settings);

}  // namespace headroom
