#include "governor/ladder.h"

namespace headroom {

Rung Climb(RunPlan plan, const Death& death, const Tuning& tuning) {
  using Company = Death::Company;
  using Strangers = Death::Strangers;
  if (death.blame == Blame::kEviction) {
    plan.alone = ++plan.evictions >= tuning.tries;
    return {plan, Remedy::kRerun};
  }
  const bool had_room = death.company <= Company::kGone;
  const bool tried_alone =
      death.company != Company::kJoined &&
      ((plan.alone && plan.deaths > 0) || (death.ended_by_us && had_room) || death.spilled);
  if (++plan.deaths > tuning.most_deaths) return {plan, Remedy::kNone};
  if (death.blame == Blame::kProcesses) return {plan, Remedy::kFewerJobs};

  plan.alone = plan.awaits_strangers = true;
  plan.never_paused |= death.blame == Blame::kPause;
  if (death.blame == Blame::kUnsure || death.blame == Blame::kPause) return {plan, Remedy::kRerun};

  const bool is_memory = death.blame == Blame::kMemory;
  // A lone job does not wait for idle ones, and its sprint can leave no time to park them.
  if (is_memory && tried_alone && !had_room && death.company_can_move) {
    return {plan, Remedy::kClearTheWay};
  }
  const bool is_to_blame = death.strangers == Strangers::kFew;
  if (is_memory && death.threads > 1 &&
      (tried_alone || (is_to_blame && (death.company == Company::kNever || death.filled_memory)))) {
    // If a ninja inside could not keep it within memory, half as many threads will not either.
    plan.most_threads = death.hosted_ninja ? 1 : death.threads / 2;
    plan.awaits_strangers = false;
    return {plan, Remedy::kFewerThreads};
  }
  if (death.strangers == Strangers::kPassing) return {plan, Remedy::kRerun};
  if (is_memory && !plan.too_large && death.could_spill && !death.ended_by_us &&
      (tried_alone || (is_to_blame && had_room && death.filled_memory))) {
    plan.too_large = true;
    plan.awaits_strangers = false;
    return {plan, Remedy::kRerun};
  }
  return {plan, tried_alone ? Remedy::kNone : Remedy::kRerun};
}

}  // namespace headroom
