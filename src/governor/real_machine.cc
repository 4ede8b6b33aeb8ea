#include "governor/real_machine.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "governor/child_settings.h"
#include "governor/room.h"
#include "platform/clock.h"
#include "platform/cpus.h"
#include "platform/program.h"
#include "platform/resident.h"
#include "platform/temporaries.h"
#include "preload/hook.h"
#include "toolchain/narrowing.h"

namespace headroom {
namespace {

// An instance that has been silent this long is suspended, and nobody should wait for it.
constexpr Seconds kStaleClaim = 3s;
// How often to look at a child that has no descriptor to say when it is done.
constexpr Seconds kLookAgainForExit = 4ms;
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

Guarding GuardingWith(const MemorySettings& settings) {
  if (settings.guard_program.empty()) return Guarding::kNever;
  const char* const socket = std::getenv(kGuardVariable);
  return socket != nullptr && *socket != '\0' ? Guarding::kAllBuilds : Guarding::kAfterDeath;
}

RealMachine::RealMachine(const Directory& directory, const MemorySettings& settings,
                         MemoryListener& listener)
    : directory_(directory),
      quota_{Bytes(settings.budget.bytes), settings.budget.share},
      child_settings_(VariablesForChildren(settings, AbsolutePathOf(directory))),
      guard_program_(settings.guard_program),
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
  sample.now = Now();
  sample.jobs.resize(jobs.size());
  // First, so that the sizes show all that an order has done once it is said to be over.
  for (size_t i = 0; i < jobs.size(); ++i) {
    const std::unique_ptr<Mover>& mover = children_.at(jobs[i])->mover;
    sample.jobs[i].moves = mover ? mover->Progress() : MoveProgress();
  }
  if (!jobs.empty()) trees_.Sample();
  const MemoryReading reading = sensor_->Read();
  // Locking reads the program from disk, which must not be left to the middle of a surge.
  const std::thread::id thread = std::this_thread::get_id();
  if (std::count(resident_threads_.begin(), resident_threads_.end(), thread) == 0 &&
      (reading.oom_group || reading.headroom < std::max(reading.limit / 4, 4_GiB))) {
    LockWatcherInMemory();
    resident_threads_.push_back(thread);
  }

  const bool is_machine = reading.limit_kind == LimitKind::kMachine;
  limit_ = reading.limit;
  if (quota_ != Quota{}) budget_ = quota_.Of(reading.limit);
  sample.supply = {.headroom = reading.headroom,
                   .limit = reading.limit,
                   .limit_source = reading.limit_file,
                   .is_machine = is_machine,
                   .budget = budget_,
                   .in_tmpfs = reading.in_tmpfs,
                   .can_swap = reading.free_swap > 16_MiB,
                   .may_move = may_move_,
                   .group_kill = reading.oom_group,
                   .own_use = reading.own_use,
                   .own_peak = reading.own_peak,
                   .stalled = reading.stalled.value_or(0s),
                   .stalled_is_ours = !reading.stalled_is_machine_wide ||
                                      (is_machine && reading.headroom < reading.limit / 3),
                   .refaults = reading.refaults.value_or(0),
                   .major_faults = reading.major_faults.value_or(0),
                   .kernel_kills = reading.oom_kills.value_or(0)};
  for (size_t i = 0; i < jobs.size(); ++i) {
    Child& child = *children_.at(jobs[i]);
    Usage& usage = sample.jobs[i];
    static_cast<TreeUsage&>(usage) = trees_.usage(child.tree);
    usage.alive = !usage.processes.empty() || !trees_.available();
    usage.hosts_ninja = false;
    for (const ProcessUsage& process : usage.processes) {
      if (process.name == "nvcc") child.nvcc_pids.insert(process.pid);
    }
  }
  sample.others = {};
  if (ledger_) AddOthers(jobs, sample);
}

void RealMachine::AddOthers(std::span<const JobId> jobs, Sample& sample) {
  const std::span<const Peer> peers = ledger_->Others();
  has_company_ = !peers.empty();
  peers_.clear();
  for (const Peer& peer : peers) {
    peers_.push_back(peer.pid);
    for (size_t i = 0; i < jobs.size(); ++i) {
      sample.jobs[i].hosts_ninja |= trees_.Contains(children_.at(jobs[i])->tree, peer.pid);
    }
    if (sample.now - peer.published > kStaleClaim) continue;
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
  return sensor_->ReadOomKills().value_or(0);
}

void RealMachine::Signal(JobId job, int signal, int pid) {
  const std::lock_guard lock(mutex_);
  const TreeId tree = children_.at(job)->tree;
  pid == 0 ? trees_.Signal(tree, signal) : trees_.SignalProcess(tree, pid, signal);
}

void RealMachine::MoveMemory(JobId job, Move move, Bytes amount) {
  const std::lock_guard lock(mutex_);
  Child& child = *children_.at(job);
  if (!child.mover) child.mover = std::make_unique<Mover>(disk_, limit_);
  const std::vector<ProcessUsage>& processes = trees_.usage(child.tree).processes;
  switch (move) {
    case Move::kPark:
      return child.mover->Park(processes, amount);
    case Move::kBringBack:
      return child.mover->BringBack();
    case Move::kSpill:
      return child.mover->Spill(processes, amount);
    case Move::kKillParked:
      return child.mover->KillParked();
  }
}

void RealMachine::Publish(const Claim& claim) {
  const std::lock_guard lock(mutex_);
  if (ledger_) ledger_->Publish(claim, quota_ != Quota{} ? budget_ : Bytes());
}

void RealMachine::Exclusively(const std::function<void(bool)>& decide) {
  if (!has_company_) return decide(false);
  const Ledger::Guard guard = ledger_->Lock();
  decide(true);
}

bool RealMachine::IsPeer(pid_t pid) {
  const std::lock_guard lock(mutex_);
  return std::count(peers_.begin(), peers_.end(), pid) > 0;
}

void RealMachine::Follow(JobId job, pid_t root, bool leads_group) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Child>& child = children_[job];
  if (child) trees_.Forget(child->tree);
  if (!child) child = std::make_unique<Child>(directory_.fd());
  child->tree = trees_.WatchForeign(root, leads_group);
}

int RealMachine::Spawn(JobId job, Launch& launch) {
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
  // Under `headroom run`, our jobs are ours to govern, and must not be offered to it as well.
  if (sensor_ && std::getenv(kGuardVariable) != nullptr) {
    options.variables.push_back(Concat(kGuardVariable, '='));
  }
  if (launch.guarded) options.launcher = {guard_program_, "headroom", "run", "--quiet", "--"};
  auto child = std::make_unique<Child>(directory_.fd());
  const std::string command(narrowing ? narrowing->command : launch.command);
  if (const int error = child->process.Spawn(command, options); error != 0) return error;
  const std::lock_guard lock(mutex_);
  child->tree = trees_.Watch(child->process.pid(), /*leads_group=*/!launch.console);
  children_[job] = std::move(child);
  return 0;
}

std::optional<size_t> RealMachine::Wait(Seconds until, std::span<const int> wakers) {
  Seconds timeout = until - Now();
  poller_.Clear();
  for (const int waker : wakers) poller_.Add(waker);
  for (const auto& [job, child] : children_) {
    poller_.Add(child->process.event_fd());
    if (child->process.event_fd() < 0) timeout = std::min(timeout, kLookAgainForExit);
  }
  if (!poller_.Wait(timeout)) return std::nullopt;
  size_t position = wakers.size();
  for (const auto& [job, child] : children_) {
    if (poller_.ready(position++)) child->process.ReadOutput(child->output);
  }
  for (size_t i = 0; i < wakers.size(); ++i) {
    if (poller_.ready(i)) return i;
  }
  return std::nullopt;
}

std::optional<Exit> RealMachine::Collect(JobId job) {
  Child& child = *children_.at(job);
  const std::optional<ExitStatus> status = child.process.TryReap();
  if (!status) return std::nullopt;
  return Describe(job, *status, child.output.Take());
}

Exit RealMachine::Describe(JobId job, const ExitStatus& status, std::string output) {
  Exit exit{.code = status.code, .signal = status.signal, .output = std::move(output)};
  if (!exit.succeeded() && sensor_) {
    exit.process_limit = ProcessLimit();
    if (const std::optional<AllocationLimit> limit = FindAllocationLimit()) {
      exit.allocation_limit = {.bytes = limit->size.count(), .source = limit->source};
    }
  }
  const std::lock_guard lock(mutex_);
  exit.peak = status.largest_process - trees_.usage(children_.at(job)->tree).largest_mapped;
  if (const auto& mover = children_.at(job)->mover) exit.moves = mover->Progress();
  return exit;
}

bool RealMachine::IsGone(JobId job) {
  Child& child = *children_.at(job);
  child.was_ended = true;
  const std::lock_guard lock(mutex_);
  if (trees_.AnyAlive(child.tree)) return false;
  // A server that the job started may hold the pipe for good.
  if (trees_.available()) child.process.CloseOutput();
  return true;
}

void RealMachine::Forget(JobId job) {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Child> child = std::move(children_.extract(job).mapped());
  trees_.Forget(child->tree);
  std::erase_if(retired_, [](const auto& mover) { return !mover->is_needed(); });
  if (child->mover && child->mover->is_needed()) {
    child->mover->BringBack();
    retired_.push_back(std::move(child->mover));
  }
  child->process.Release();
  lock.unlock();
  if (!child->was_ended || child->nvcc_pids.empty()) return;
  const std::vector<int> pids(child->nvcc_pids.begin(), child->nvcc_pids.end());
  RemoveTemporaries(child->spawned_at,
                    [&](std::string_view name) { return IsTemporaryOf(name, pids); });
}

}  // namespace headroom
