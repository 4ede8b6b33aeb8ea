#include "governor/job.h"

#include <algorithm>

namespace headroom {

bool Job::CanMove(const Snapshot& now) const { return now.room.may_move && move_trouble.empty(); }

bool Job::is_set_aside() const {
  return is_parked() ||
         (host != nullptr && paused() && seen().peak < Usage::kLarge && attempt->parts.count == 0);
}

Handling Job::handling() const {
  const Usage& usage = seen().usage;
  if (ending() || !usage.alive || seen().served) return Handling::kHandsOff;
  // Ending a server's client would free nothing, and a ninja inside makes room by itself.
  if (usage.hosts_ninja || usage.has_outsiders) return std::min(spec.handling, Handling::kPause);
  const bool is_spared = plan.alone || spec.traits.role == Role::kNestedBuild;
  return std::min(spec.handling, is_spared ? Handling::kRerun : Handling::kEvict);
}

Bytes Job::YetToGrow() const {
  if (attempt->parts.count > 0 || is_divided_whole()) return {};  // Its parts grow, not it.
  const Usage& usage = seen().usage;
  const bool may_grow =
      estimate.basis == Basis::kDeclared ? usage.alive && !usage.hosts_ninja : seen().working;
  if (!may_grow || ending()) return {};
  return std::max(estimate.ahead - usage.size - usage.moves.spilled, Bytes());
}

}  // namespace headroom
