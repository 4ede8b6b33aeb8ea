#pragma once

#include <algorithm>
#include <chrono>
#include <string_view>
#include <vector>

#include "base/duration.h"

namespace headroom {

// Where a run's time went, for `-d stats`. Phases are listed in the order they first ended.
struct PhaseTimes {
  struct Phase {
    std::string_view name;
    int count = 0;
    Seconds total{};
  };
  std::vector<Phase> phases;
};

// Charges its own lifetime to a phase, unless `times` is null. `name` must be a literal.
class PhaseTimer {
 public:
  PhaseTimer(PhaseTimes* times, std::string_view name) : times_(times), name_(name) {}
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;
  ~PhaseTimer() {
    if (times_ == nullptr) return;
    auto& phases = times_->phases;
    auto phase = std::find_if(phases.begin(), phases.end(),
                              [this](const PhaseTimes::Phase& p) { return p.name == name_; });
    if (phase == phases.end()) phase = phases.insert(phase, {name_});
    ++phase->count;
    phase->total += std::chrono::steady_clock::now() - start_;
  }

 private:
  PhaseTimes* times_;
  std::string_view name_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace headroom
