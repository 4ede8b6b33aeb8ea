// The one account of a build. The terminal, the JSON and the page all take their totals from here.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "engine/memory_events.h"
#include "reports/timeline.h"

namespace headroom {

struct Account {
  MemorySummary summary;  // Without shortfalls.
  Seconds duration{};
  size_t jobs = 0;
  size_t failed = 0;
  size_t unfinished = 0;
  // In which a job waited, was paused, or did work that memory then cost it.
  Seconds short_of_memory{};
  Seconds idle_cores{};  // Summed over the cores that waiting and paused jobs could have used.
};

Account AccountOf(const Timeline& timeline);
MemorySummary WithTotals(MemorySummary summary, const Account& account);

// The jobs' last attempts, the heaviest first. They belong to `timeline`.
std::vector<const Timeline::Attempt*> HeaviestOf(const Timeline& timeline, size_t count);
// With this much, memory leaves no core idle. Unless the attempts have details, it errs far high.
Bytes AmpleFor(const Timeline& timeline);

struct Fact {
  std::string name;
  std::string value;
  std::string note;
};

// For people, and for programs.
std::vector<Fact> FactsOf(const Account& account);
JsonObject JsonOf(const Account& account);

// Such as "3 reruns (stopped to make room) cost 6.1s of work".
std::string RerunsClause(const MemorySummary& summary);
// Such as "2 jobs were parked, and 1.2 GiB went to disk".
std::string ParkingClause(const MemorySummary& summary);

}  // namespace headroom
