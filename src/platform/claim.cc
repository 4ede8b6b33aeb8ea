#include "platform/claim.h"

namespace headroom {
namespace {

template <class T>
void KeepLeast(std::optional<T>& least, const std::optional<T>& other) {
  if (other && (!least || *other < *least)) least = other;
}

}  // namespace

void Claim::Add(const Claim& other) {
  used += other.used;
  yet_to_grow += other.yet_to_grow;
  working += other.working;
  busy += other.busy;
  running_alone |= other.running_alone;
  evicting |= other.evicting;
  KeepLeast(oldest_start, other.oldest_start);
  KeepLeast(victim_cost, other.victim_cost);
  KeepLeast(waiting_since, other.waiting_since);
  if (other.waiting_since && waiting_since == other.waiting_since) {
    waiting_size = other.waiting_size;
    wants_alone = other.wants_alone;
  }
}

}  // namespace headroom
