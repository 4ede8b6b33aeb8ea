#include "ninja/build/memory_watch.h"

#include <algorithm>

#include "base/text.h"
#include "platform/resident.h"

namespace headroom {
namespace {

// An instance that has been silent this long is suspended, and nobody should wait for it.
constexpr Seconds kStaleClaim = 3s;

Supply SupplyOf(const MemoryReading& reading) {
  return {.headroom = reading.headroom,
          .limit = reading.limit,
          .can_swap = reading.free_swap > 16_MiB,
          .group_kill = reading.oom_group,
          .stalled = reading.stalled.value_or(0s),
          .stalled_is_ours =
              !reading.stalled_is_machine_wide ||
              (reading.limit_kind == LimitKind::kMachine && reading.headroom < reading.limit / 3),
          .refaults = reading.refaults.value_or(0),
          .major_faults = reading.major_faults.value_or(0)};
}

}  // namespace

MemoryWatch::MemoryWatch(const MemorySettings& settings, MemoryListener& listener)
    : budget_{Bytes(settings.budget.bytes), settings.budget.share},
      budget_origin_(settings.budget_origin),
      reading_(sensor_.Read()),
      peers_(Ledger::Join(sensor_.LimitIdentity())) {
  if (settings.isolate) Isolate(listener);
}

void MemoryWatch::Isolate(MemoryListener& listener) {
  const Bytes available =
      reading_.headroom - Gauge::ReserveUnder(reading_.limit, reading_.oom_group);
  const Bytes limit = std::max(std::min(budget(), available), 1_MiB);
  Result<std::unique_ptr<Isolation>> isolation = Isolation::Create(limit);
  if (!isolation.ok()) {
    return listener.OnMemoryWarning(Concat("cannot isolate jobs: ", isolation.error().message));
  }
  isolation_ = *std::move(isolation);
  sensor_.WatchChild(isolation_->directory());
  // A percentage must not be taken again of the limit that it has just become.
  if (budget_ != Quota{}) budget_ = {.size = limit};
}

Observation MemoryWatch::Look(Seconds now, std::span<const TreeId> jobs) {
  if (!jobs.empty()) meter_.Sample();
  reading_ = sensor_.Read();
  // Locking reads the program from disk, which must not be left to the middle of a surge.
  if (!resident_ &&
      (reading_.oom_group || reading_.headroom < std::max(reading_.limit / 4, 4_GiB))) {
    LockWatcherInMemory();
    resident_ = true;
  }

  usages_.clear();
  for (const TreeId tree : jobs) {
    const TreeUsage& usage = meter_.usage(tree);
    usages_.push_back({.size = usage.size,
                       .cpu = usage.cpu,
                       .user_cpu = usage.user_cpu,
                       .runnable = usage.runnable,
                       .in_io = usage.in_io > 0});
  }
  if (jobs.empty()) overhead_ = reading_.own_use.value_or(Bytes());
  Observation observation{
      .now = now, .supply = SupplyOf(reading_), .budget = budget(), .jobs = usages_};
  if (peers_) AddPeers(observation, jobs);
  return observation;
}

void MemoryWatch::AddPeers(Observation& observation, std::span<const TreeId> jobs) {
  const std::span<const Peer> peers = peers_->Others();
  has_company_ = !peers.empty();
  for (const Peer& peer : peers) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      usages_[i].hosts_ninja |= meter_.Contains(jobs[i], peer.pid);
    }
    if (observation.now - peer.published > kStaleClaim) continue;
    // Builds share a budget if they were given the same one. Others matter only at the real limit.
    if (budget_ != Quota{} && peer.budget != budget()) {
      if (reading_.headroom - peer.claim.yet_to_grow > budget() * 1.25) continue;
      observation.budget += peer.claim.used + peer.claim.yet_to_grow;
    }
    observation.others.Add(peer.claim);
  }
}

void MemoryWatch::Publish(const Claim& claim) {
  if (peers_) peers_->Publish(claim, budget_ != Quota{} ? budget() : Bytes());
}

std::optional<Bytes> MemoryWatch::HiddenLimit(Bytes used) const {
  // The cgroup's own high-water mark saw the moment of the kill, which our samples may have missed.
  const Bytes reached = reading_.own_peak.value_or(used + overhead_);
  if (reached > reading_.limit * 0.8) return std::nullopt;
  return std::max(used, reached - overhead_);
}

Bytes MemoryWatch::budget() const {
  return budget_ == Quota{} ? Bytes::Unlimited() : budget_.Of(reading_.limit);
}

MemoryLimit MemoryWatch::KernelLimit() const {
  if (reading_.limit_kind == LimitKind::kUnknown) return {};
  return {.bytes = reading_.limit.count(),
          .source = std::string(reading_.limit_file),
          .is_machine = reading_.limit_kind == LimitKind::kMachine};
}

Bytes MemoryWatch::LimitSize() const {
  const Bytes size = std::min(budget(), reading_.limit);
  return size < Bytes::Unlimited() ? size : Bytes();
}

MemoryLimit MemoryWatch::Limit() const {
  if (budget() > reading_.limit || budget_ == Quota{}) return KernelLimit();
  return {.bytes = budget().count(), .source = budget_origin_};
}

}  // namespace headroom
