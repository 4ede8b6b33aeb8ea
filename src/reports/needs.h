// What a build needs of memory, and how that is shown. Every tool that says so takes it from here,
// whether it looks at a build folder, a timeline or a recording.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "sizes/job_record.h"

namespace headroom {

inline constexpr std::string_view kFromCache = "from a cache";

struct SizedJob {
  std::string_view output;
  JobRecord record;             // Its peak is zero if unknown.
  std::vector<uint32_t> after;  // Positions of the jobs that must finish first.
  std::string_view note{};      // Such as "failed".
};

struct MemoryNeeds {
  // In a limit of this much, a build that knows the sizes leaves no processor idle for lack of
  // memory. It covers the jobs, what drives them, and the reserve.
  Bytes ample;
  int processors = 1;
  int unknown_jobs = 0;  // They did not finish, or a cache served them, so `ample` may be far low.
};

// `drivers` is what pip, make and the like hold beside the jobs.
MemoryNeeds NeedsOf(std::span<const SizedJob> jobs, int processors, Bytes drivers);

// Those whose sizes are known, the heaviest first.
std::vector<const SizedJob*> Heaviest(std::span<const SizedJob> jobs, size_t count);

// What follows its name in a table, such as " (2 threads) (failed)".
std::string RemarksOn(const SizedJob& job);
std::string HeaviestTable(std::span<const SizedJob> jobs);
std::string NeedsLine(const MemoryNeeds& needs);
void AddNeeds(const MemoryNeeds& needs, JsonObject& json);
JsonObject JsonOf(const SizedJob& job);

}  // namespace headroom
