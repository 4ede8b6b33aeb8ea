// Reads the system, the jobs and the other instances, in the terms that the policy uses.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/memory_events.h"
#include "governor/scheduler.h"
#include "platform/isolation.h"
#include "platform/ledger.h"
#include "platform/process_trees.h"
#include "platform/sensor.h"

namespace headroom {

class MemoryWatch {
 public:
  MemoryWatch(const MemorySettings& settings, MemoryListener& listener);

  ProcessTrees& meter() { return meter_; }
  // What a job writes to in order to join the isolated cgroup, or -1.
  int cgroup_procs() const { return isolation_ ? isolation_->procs_fd() : -1; }

  // Valid until the next call.
  Observation Look(Seconds now, std::span<const TreeId> jobs);

  bool has_company() const { return has_company_; }
  // Tells the other instances.
  void Publish(const Claim& claim);
  // Runs `decide` while no other instance decides.
  template <class Function>
  auto Exclusively(const Function& decide) {
    if (!has_company_) return decide();
    const Ledger::Guard guard = peers_->Lock();
    return decide();
  }

  std::optional<uint64_t> OomKills() { return sensor_.ReadOomKills(); }

  // After a kernel kill: what jobs held if no visible limit explains it. `used` is as last sampled.
  std::optional<Bytes> HiddenLimit(Bytes used) const;

  // The user's budget; unlimited if there is none.
  Bytes budget() const;
  // The limit that the kernel enforces, and the one that binds, which may be the budget.
  MemoryLimit KernelLimit() const;
  MemoryLimit Limit() const;
  Bytes LimitSize() const;  // Zero if there is none.
  // What all processes held of the kernel's limit, as last sampled.
  Bytes in_use() const { return reading_.limit - reading_.headroom; }

 private:
  void Isolate(MemoryListener& listener);
  void AddPeers(Observation& observation, std::span<const TreeId> jobs);

  Quota budget_;
  std::string budget_origin_;
  Sensor sensor_;
  MemoryReading reading_;
  ProcessTrees meter_;
  std::unique_ptr<Ledger> peers_;
  std::unique_ptr<Isolation> isolation_;
  std::vector<Usage> usages_;
  Bytes overhead_;  // What our cgroup holds besides the jobs.
  bool has_company_ = false;
  bool resident_ = false;
};

}  // namespace headroom
