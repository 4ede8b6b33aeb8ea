#include "host/real_machine.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/text.h"
#include "governor/room.h"
#include "host/child_settings.h"
#include "host/signals.h"
#include "platform/clock.h"
#include "platform/cpus.h"
#include "platform/program.h"
#include "platform/resident.h"
#include "platform/temporaries.h"
#include "toolchain/narrowing.h"

namespace headroom {
namespace {

// An instance that has been silent this long is suspended, and nobody should wait for it.
constexpr Seconds kStaleClaim = 3s;
// How often to look at a child that has no descriptor to say when it is done.
constexpr Seconds kLookAgainForExit = 4ms;
// With more room than this, samples alone are soon enough.
constexpr Seconds kOutOfReach = 1s;  // Of a sprint.
// A larger one is not read, and says nothing about its job.
constexpr Bytes kLargestResponseFile = 64_MiB;

}  // namespace

Surroundings SurroundingsIn(const Directory& directory) {
  return {
      .variable =
          [](std::string_view name) { return std::string(OwnVariable(std::string(name).c_str())); },
      .read_file =
          [&directory](std::string_view path) {
            const Result<FileContents> file = directory.ReadExisting(path, kLargestResponseFile);
            return std::string(file.ok() ? file->text() : "");
          }};
}

RealMachine::RealMachine(const Directory& directory, const MemorySettings& settings,
                         MemoryListener& listener)
    : directory_(directory),
      quota_{Bytes(settings.budget.bytes), settings.budget.share},
      child_settings_(VariablesForChildren(settings, AbsolutePathOf(directory))),
      may_move_(settings.spill),
      disk_(ScratchFolders(AbsolutePathOf(directory), settings.spill_folder)) {
  if (!settings.enabled) return;
  ledger_ = Ledger::Join(sensor_.emplace().LimitIdentity());
  if (settings.isolate) Isolate(listener);
}

void RealMachine::Isolate(MemoryListener& listener) {
  const MemoryReading reading = sensor_->Read();
  Bytes limit = reading.headroom - ReserveUnder(Tuning(), reading.limit, reading.oom_group);
  if (quota_ != Quota{}) limit = std::min(limit, quota_.Of(reading.limit));
  limit = std::max(limit, 1_MiB);
  Result<std::unique_ptr<Isolation>> isolation = Isolation::Create(limit);
  if (!isolation.ok()) {
    return listener.OnMemoryWarning(Concat("cannot isolate jobs: ", isolation.error().message));
  }
  isolation_ = *std::move(isolation);
  sensor_->WatchChild(isolation_->directory());
  // A percentage must not be taken again of the limit that it has just become.
  if (quota_ != Quota{}) quota_ = {.size = limit};
}

Seconds RealMachine::Now() { return MonotonicNow(); }
double RealMachine::Cores() { return UsableCpus(); }

void RealMachine::Look(std::span<const JobId> jobs, Sample& sample) {
  const std::lock_guard lock(mutex_);
  sample.time = Now();
  if (brake_) {
    bell_.Reset();
    sample.alarm_lag = brake_->Lag();
    processes_.trees().Braked(brake_->TakeStopped());
  }
  const std::span<const Peer> peers = ledger_ ? ledger_->Others() : std::span<const Peer>();
  has_company_ = !peers.empty();
  std::vector<pid_t> peer_pids;
  for (const Peer& peer : peers) peer_pids.push_back(peer.pid);
  processes_.Look(jobs, peer_pids, is_machine_, sample);
  NoteNvccs(jobs, sample);
  sample.supply = ReadSupply();
  AddOthers(peers, sample);
  others_wait_ = sample.others.waiting_since.has_value();
}

Supply RealMachine::ReadSupply() {
  const bool fuse_is_gone = fuse_ && fuse_->has_blown();
  const MemoryReading reading = sensor_->Read();
  use_ = reading.glance;
  // Somebody may also have killed it by hand.
  const bool fuse_has_blown = fuse_is_gone && reading.oom_kills.value_or(1) > kills_at_fuse_;
  if (fuse_is_gone) fuse_.reset();
  if (fuse_has_blown && reading.oom_kills) ++fuses_killed_;
  // Locking reads the program from disk, which must not be left to the middle of a surge.
  const std::thread::id thread = std::this_thread::get_id();
  if (std::count(resident_threads_.begin(), resident_threads_.end(), thread) == 0 &&
      (reading.oom_group || fuse_ || reading.headroom < std::max(reading.limit / 4, 4_GiB))) {
    LockWatcherInMemory();
    resident_threads_.push_back(thread);
  }

  is_machine_ = reading.limit_kind == LimitKind::kMachine;
  limit_ = reading.limit;
  if (quota_ != Quota{}) budget_ = quota_.Of(reading.limit);
  return {.headroom = reading.headroom,
          .limit = reading.limit,
          .limit_source = reading.limit_file,
          .is_machine = is_machine_,
          .budget = budget_,
          .in_tmpfs = reading.in_tmpfs,
          .can_swap = reading.free_swap > 16_MiB,
          .may_move = may_move_,
          .group_kill = reading.oom_group,
          .may_hide_limit = reading.may_hide_limit,
          .fuse = fuse_ ? fuse_size_ : Bytes(),
          .fuse_has_blown = fuse_has_blown,
          .own_use = reading.own_use,
          .own_peak = reading.own_peak,
          .stalled = reading.stalled.value_or(0s),
          .stalled_is_ours = !reading.stalled_is_machine_wide ||
                             (is_machine_ && reading.headroom < reading.limit / 3),
          .refaults = reading.refaults.value_or(0),
          .major_faults = reading.major_faults.value_or(0),
          .kernel_kills = reading.oom_kills.value_or(0) - fuses_killed_};
}

void RealMachine::NoteNvccs(std::span<const JobId> jobs, const Sample& sample) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!sample.jobs[i].runs_nvcc) continue;
    const TreeUsage& tree = processes_.trees().usage(processes_.TreeOf(jobs[i]));
    for (const ProcessUsage& process : tree.processes) {
      if (process.name != "nvcc") continue;
      const auto child = children_.find(processes_.HostOf(jobs[i]));
      if (child != children_.end()) child->second->nvcc_pids.insert(process.pid);
    }
  }
}

void RealMachine::AddOthers(std::span<const Peer> peers, Sample& sample) const {
  sample.others = {};
  for (const Peer& peer : peers) {
    if (sample.time - peer.published > kStaleClaim) continue;
    // Builds share a budget if they were given the same one. Others matter only at the real limit.
    if (quota_ != Quota{} && peer.budget != budget_) {
      if (sample.supply.headroom - peer.claim.yet_to_grow > budget_ * 1.25) continue;
      sample.supply.outside_budget += peer.claim.used + peer.claim.yet_to_grow;
    }
    sample.others.Add(peer.claim);
  }
}

uint64_t RealMachine::KernelKills() {
  const std::lock_guard lock(mutex_);
  return sensor_->ReadOomKills().value_or(0) - fuses_killed_;
}

void RealMachine::Do(const Order& order) {
  const std::lock_guard lock(mutex_);
  processes_.Do(order, limit_, passed_on_);
  const auto child = children_.find(order.job);
  if (child != children_.end() && order.action >= Action::kPassOn) child->second->was_ended = true;
}

bool RealMachine::SetAlarm(const Alarm& alarm) {
  const std::lock_guard lock(mutex_);
  processes_.ListenForEnds(alarm.sample_at_ends ? alarm.stoppable : std::span<const JobId>());
  const bool is_within_reach = std::min(alarm.stop_at_growth, alarm.sample_at_growth * 4) <
                               alarm.sprint * kOutOfReach.count();
  if (!brake_ && (is_within_reach || alarm.fuse > Bytes())) {
    brake_.emplace([this] { return sensor_->Glance(); }, bell_);
  }
  if (!brake_ || !brake_->works()) return false;
  KeepFuse(alarm.fuse);
  std::vector<TreeId> trees;
  for (const JobId job : alarm.stoppable) trees.push_back(processes_.TreeOf(job));
  brake_->Set({.base = use_,
               .ring_at_growth = alarm.sample_at_growth,
               .stop_at_growth = alarm.stop_at_growth,
               .sprint = alarm.sprint,
               .crowd = alarm.crowd,
               .targets = processes_.trees().TargetsIn(trees)});
  processes_.trees().Release();
  return true;
}

// One that has been started is kept, since builds come and go more often than it blows.
void RealMachine::KeepFuse(Bytes size) {
  if (fuse_ || size == Bytes()) return;
  kills_at_fuse_ = sensor_->ReadOomKills().value_or(0);
  fuse_ = Fuse::Start(fuse_size_ = size, [this] { brake_->Pull(); });
  if (fuse_) processes_.trees().Ignore(fuse_->pid());
}

void RealMachine::WaitForFuse() {
  const std::lock_guard lock(mutex_);
  if (fuse_) fuse_->WaitUntilFull();
}

pid_t RealMachine::FusePid() {
  const std::lock_guard lock(mutex_);
  return fuse_ ? fuse_->pid() : 0;
}

Result<> RealMachine::CheckParking() {
  return may_move_ ? CheckThatMemoryMoves(disk_) : Error{"--memory-spill is off"};
}

Errand RealMachine::ErrandOfPart(JobId part) {
  std::unique_lock lock(mutex_);
  const pid_t head = processes_.HeadOf(part);
  lock.unlock();
  return ErrandOnceStarted(head);
}

void RealMachine::Publish(const Claim& claim) {
  const std::lock_guard lock(mutex_);
  if (!ledger_) return;
  ledger_->Publish(claim, quota_ != Quota{} ? budget_ : Bytes());
  const Claim before = std::exchange(published_, claim);
  if (others_wait_ && claim.ChangesTurnsSince(before)) ledger_->Ring();
  if (has_company_ && claim.waiting_since) ledger_->Listen();
}

bool RealMachine::StartWatcher(const std::function<void()>& watch) {
  if (client_waker_.emplace().fd() >= 0 && watcher_waker_.emplace().fd() >= 0 &&
      watcher_.Start([watch] {
        WakePromptly();
        watch();
      })) {
    return true;
  }
  client_waker_.reset();
  return false;
}

void RealMachine::Wake(Side side) {
  (side == Side::kClient ? client_waker_ : watcher_waker_)->Wake();
}

bool RealMachine::Doze(Seconds until) {
  Poller& poller = watchers_poller_;
  poller.Clear();
  poller.Add(watcher_waker_->fd());
  poller.Add(suspension_ != nullptr ? suspension_->fd() : -1);
  poller.Add(suspension_ != nullptr ? KeptStop::fd() : -1);
  std::unique_lock lock(mutex_);
  poller.Add(bell_.fd());
  poller.Add(ledger_ ? ledger_->bell() : -1);
  processes_.AddEnds(poller);
  lock.unlock();
  poller.Wait(until - Now());
  if (poller.ready(0)) watcher_waker_->Reset();
  return poller.IsAnyReadyFrom(3);
}

void RealMachine::Exclusively(const std::function<void(bool)>& decide) {
  if (!has_company_) return decide(false);
  const Ledger::Turn turn = ledger_->Lock();
  decide(true);
}

std::optional<SpawnError> RealMachine::Spawn(JobId job, Launch& launch) {
  if (launch.is_descendants) {
    const std::lock_guard lock(mutex_);
    processes_.Add(job, processes_.trees().WatchDescendants());
    return std::nullopt;
  }
  if (!handled_signals_) handled_signals_ = HandledSignals();
  SpawnOptions options{.directory = directory_.fd(),
                       .console = launch.console,
                       .first_to_die = launch.first_to_die,
                       .cgroup_procs = isolation_ ? isolation_->procs_fd() : -1,
                       .handled_signals = *handled_signals_};
  std::optional<Narrowing> narrowing;
  if (launch.threads > 0) {
    narrowing =
        Narrow(launch.command, SurroundingsIn(directory_), launch.threads, launch.hidden_nvcc);
  }
  if (narrowing) {
    options.variables = narrowing->variables;
    launch.threads = narrowing->threads;
  }
  options.variables.insert(options.variables.end(), child_settings_.begin(), child_settings_.end());
  auto child = std::make_unique<Child>(directory_.fd());
  const std::string command(narrowing ? narrowing->command : launch.command);
  if (const int error = child->process.Spawn(command, options); error != 0) {
    return SpawnError{{Concat("posix_spawn: ", ErrnoText(error)), /*fatal=*/true},
                      error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM};
  }
  const std::lock_guard lock(mutex_);
  processes_.Add(job,
                 processes_.trees().Watch(child->process.pid(), /*leads_group=*/!launch.console));
  children_[job] = std::move(child);
  return std::nullopt;
}

void RealMachine::WakeClientFor(std::span<const int> descriptors) {
  clients_descriptors_.assign(descriptors.begin(), descriptors.end());
}

bool RealMachine::Wait(Seconds until) {
  std::unique_lock lock(mutex_);
  const std::vector<std::unique_ptr<Mover>> spent = processes_.TakeSpentMovers();
  lock.unlock();
  Seconds timeout = until - Now();
  poller_.Clear();
  poller_.Add(client_waker_ ? client_waker_->fd() : -1);
  for (const auto& [job, child] : children_) {
    poller_.Add(child->process.event_fd());
    if (child->process.event_fd() < 0) timeout = std::min(timeout, kLookAgainForExit);
  }
  for (const int descriptor : clients_descriptors_) poller_.Add(descriptor);
  if (!client_waker_ && suspension_ != nullptr) {  // With no watcher, the client hears Ctrl-Z.
    poller_.Add(suspension_->fd());
    poller_.Add(KeptStop::fd());
  }
  if (!poller_.Wait(timeout)) return false;
  if (client_waker_ && poller_.ready(0)) client_waker_->Reset();
  size_t position = 1;
  for (const auto& [job, child] : children_) {
    if (poller_.ready(position++)) child->process.ReadOutput(child->output);
  }
  return poller_.IsAnyReadyFrom(position);
}

void RealMachine::DiscardOutput(JobId job) {
  if (children_.contains(job)) children_.at(job)->process.CloseOutput();
}

std::optional<Exit> RealMachine::Collect(JobId job) {
  const auto found = children_.find(job);
  if (found == children_.end()) return std::nullopt;
  Child& child = *found->second;
  // A server that the job started may hold its pipe for good.
  if (child.was_ended && sees_processes() && IsGone(job)) child.process.CloseOutput();
  const std::optional<ExitStatus> status = child.process.TryReap();
  if (!status) return std::nullopt;
  Exit exit = ExitOf(status->code, status->signal);
  exit.output = child.output.Take();
  if (!exit.succeeded() && sensor_) {
    exit.process_limit = ProcessLimit();
    if (const std::optional<AllocationLimit> limit = FindAllocationLimit()) {
      exit.allocation_limit = {.bytes = limit->size.count(), .source = limit->source};
    }
  }
  const std::lock_guard lock(mutex_);
  exit.peak =
      status->largest_process - processes_.trees().usage(processes_.TreeOf(job)).largest_mapped;
  exit.moves = processes_.MovesOf(job);
  return exit;
}

bool RealMachine::IsGone(JobId job) {
  const std::lock_guard lock(mutex_);
  return !processes_.trees().AnyAlive(processes_.TreeOf(job));
}

void RealMachine::Forget(JobId job) {
  std::unique_lock lock(mutex_);
  processes_.Forget(job);
  if (!children_.contains(job)) return;
  const std::unique_ptr<Child> child = std::move(children_.extract(job).mapped());
  child->process.Release();
  lock.unlock();
  if (!child->was_ended || child->nvcc_pids.empty()) return;
  const std::vector<int> pids(child->nvcc_pids.begin(), child->nvcc_pids.end());
  RemoveTemporaries(child->spawned_at,
                    [&](std::string_view name) { return IsTemporaryOf(name, pids); });
}

}  // namespace headroom
