#include "governor/ladder.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace headroom {
namespace {

using Company = Death::Company;
using Strangers = Death::Strangers;

// How a job runs after each of a series of like deaths, until it fails or has died six times.
std::string Story(Death death) {
  RunPlan plan;
  std::string story;
  for (int i = 0; i < 6; ++i) {
    const Rung rung = Climb(plan, death, Tuning());
    if (rung.remedy == Remedy::kNone) return story + "fails";
    story += rung.remedy == Remedy::kFewerThreads     ? Concat("narrow", rung.plan.most_threads)
             : rung.remedy == Remedy::kFewerJobs      ? "fewer"
             : rung.remedy == Remedy::kClearTheWay    ? "clear"
             : rung.plan.too_large && !plan.too_large ? "spill"
             : rung.plan.never_paused                 ? "unpaused"
             : rung.plan.alone                        ? "alone"
                                                      : "again";
    story += ' ';
    plan = rung.plan;
    death.threads = std::min(death.threads, plan.most_threads);
  }
  return story + "...";
}

TEST(Ladder, EachDeathClimbsOneStep) {
  const std::pair<Death, std::string_view> cases[] = {
      {{.company = Company::kGone}, "alone spill fails"},
      {{.could_spill = false}, "alone fails"},
      {{.threads = 4, .company = Company::kGone}, "alone narrow2 narrow1 spill fails"},
      // A job that had the memory to itself gains nothing by being alone.
      {{.threads = 4}, "narrow2 narrow1 spill fails"},
      {{.filled_memory = true}, "spill fails"},
      {{.threads = 8, .could_spill = false, .hosted_ninja = true}, "narrow1 fails"},
      {{.ended_by_us = true}, "fails"},
      {{.spilled = true, .could_spill = false}, "fails"},
      {{.blame = Blame::kAllocationLimit, .threads = 4}, "alone fails"},
      {{.strangers = Strangers::kStaying}, "alone spill fails"},
      // While others may be to blame, it is not given up.
      {{.strangers = Strangers::kPassing}, "alone alone alone alone alone alone ..."},
      {{.company = Company::kJoined}, "alone alone alone alone alone alone ..."},
      {{.company = Company::kOlder, .company_can_move = true},
       "alone clear clear clear clear clear ..."},
      {{.blame = Blame::kEviction}, "again again alone alone alone alone ..."},
      {{.blame = Blame::kProcesses}, "fewer fewer fewer fewer fewer fewer ..."},
  };
  for (const auto& [death, story] : cases) EXPECT_EQ(Story(death), story);
}

TEST(Ladder, AJobThatFailedAfterAPauseIsNeverPausedAgain) {
  const RunPlan plan = Climb({}, {.blame = Blame::kPause}, Tuning()).plan;
  EXPECT_TRUE(plan.never_paused && plan.alone);
}

TEST(Ladder, NoJobDiesForEver) {
  const Tuning tuning;
  const Death death{.strangers = Strangers::kPassing};
  EXPECT_EQ(Climb({.deaths = tuning.most_deaths - 1}, death, tuning).remedy, Remedy::kRerun);
  EXPECT_EQ(Climb({.deaths = tuning.most_deaths}, death, tuning).remedy, Remedy::kNone);
}

}  // namespace
}  // namespace headroom
