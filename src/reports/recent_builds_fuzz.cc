#include <cstdint>
#include <cstdlib>

#include "reports/account.h"
#include "reports/recent_builds.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto run = headroom::KeptRun::Parse({reinterpret_cast<const char*>(data), size});
  if (!run.ok()) return 0;
  size_t attempts = 0;
  for (const headroom::RecentBuild& build : headroom::BuildsOf({*run, *run})) {
    headroom::FactsOf(headroom::AccountOf(build.timeline));
    headroom::NeedsOf(build.timeline);
    attempts += build.timeline.attempts.size();
  }
  if (attempts != 2 * run->timeline.attempts.size()) std::abort();
  return 0;
}
