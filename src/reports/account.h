// The one account of a build. The terminal, the JSON and the page all take their totals from here.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "engine/memory_events.h"
#include "reports/needs.h"
#include "reports/timeline.h"

namespace headroom {

struct Account {
  MemorySummary summary;  // Without shortfalls.
  Seconds duration{};
  size_t jobs = 0;
  size_t failed = 0;
  size_t unfinished = 0;
  // In which a core stood idle while jobs waited or were paused, or did work that was then lost.
  Seconds short_of_memory{};
  Seconds idle_cores{};  // Summed over the cores that waiting and paused jobs could have used.
};

Account AccountOf(const Timeline& timeline);
MemorySummary WithTotals(MemorySummary summary, const Account& account);

// One for each attempt, whose name it borrows. Those that did not count have no size.
std::vector<SizedJob> JobsOf(const Timeline& timeline);
// Unless the attempts have details, it errs far high.
MemoryNeeds NeedsOf(const Timeline& timeline);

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
