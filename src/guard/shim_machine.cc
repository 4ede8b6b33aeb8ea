#include "guard/shim_machine.h"

#include <algorithm>
#include <csignal>
#include <tuple>

#include "base/path.h"
#include "base/text.h"
#include "toolchain/narrowing.h"

namespace headroom {
namespace {

using PartiesLock = std::lock_guard<std::mutex>;

// Nothing says when the last process of a shim that was killed has gone.
constexpr Seconds kLookAgainForOrphans = 4ms;
// The shim gives a rewritten command to the shell in one argument.
constexpr size_t kLongestArgument = (size_t{128} << 10) - 1;

std::string PathIn(const Message& offer, std::string_view path) {
  return path.starts_with('/') ? std::string(path) : JoinPath(offer.folder, path);
}

}  // namespace

Surroundings SurroundingsOf(const Message& offer, const Directory& any) {
  return {.variable =
              [&offer](std::string_view name) {
                const std::string start = Concat(name, '=');
                for (const std::string& entry : offer.variables) {
                  if (entry.starts_with(start)) return entry.substr(start.size());
                }
                return std::string();
              },
          .read_file =
              [&offer, &any](std::string_view path) {
                // To read a pipe would take its contents from the compiler.
                const Result<std::optional<FileInfo>> info = any.Stat(PathIn(offer, path));
                if (!info.ok() || !*info || !(*info)->IsRegular()) return std::string();
                return SurroundingsIn(any).read_file(PathIn(offer, path));
              }};
}

ShimMachine::ShimMachine(const Directory& directory, const MemorySettings& settings,
                         MemoryListener& listener, const Tuning& tuning)
    : RealMachine(directory, settings, listener), directory_(directory), tuning_(tuning) {}

// For the client.

JobId ShimMachine::AddShim(Connection shim) {
  const PartiesLock lock(parties_mutex_);
  const pid_t pid = shim.peer();
  parties_[JobId{next_id_}] = {.shim = std::move(shim), .pid = pid};
  return JobId{next_id_++};
}

JobId ShimMachine::AddMissed(pid_t pid) {
  const PartiesLock lock(parties_mutex_);
  parties_[JobId{next_id_}] = {.pid = pid, .missed = true};
  return JobId{next_id_++};
}

void ShimMachine::Remove(JobId job) {
  const PartiesLock lock(parties_mutex_);
  parties_.erase(job);
}

void ShimMachine::AddDescriptors(std::vector<int>& descriptors) const {
  descriptors.push_back(search_waker_.fd());
  for (const auto& [job, party] : parties_) {
    if (party.shim.open()) descriptors.push_back(party.shim.fd());
  }
}

std::vector<ShimMachine::Call> ShimMachine::TakeCalls() {
  poller_.Clear();
  for (const auto& [job, party] : parties_) poller_.Add(party.shim.fd());
  poller_.Wait(0s);
  std::vector<Call> calls;
  size_t position = 0;
  for (auto& [job, party] : parties_) {
    if (poller_.ready(position++)) Hear(job, party, calls);
  }
  return calls;
}

void ShimMachine::Hear(JobId job, Party& party, std::vector<Call>& calls) {
  const PartiesLock lock(parties_mutex_);
  auto& attempt = party.attempt;
  while (const std::optional<Connection::Received> received = party.shim.Receive()) {
    std::optional<Message> message = Decode(received->bytes);
    // An offer comes first and once, and all else while an attempt runs.
    if (!message ||
        (message->says == Says::kOffer ? !party.offer.command.empty() : !attempt.running)) {
      party.shim = {};
    } else if (message->says == Says::kOffer) {
      party.offer = *std::move(message);
      calls.push_back({job, Call::kOffers});
    } else if (message->says == Says::kStarted) {
      attempt.started = true;
      Follow(job, received->sender, /*leads_group=*/message->apart);
    } else if (message->says == Says::kAsk) {
      calls.push_back({job, Call::kAsksToSpeak});
    } else if (message->says == Says::kContinued) {
      if (!attempt.paused) RealMachine::Signal(job, SIGCONT, /*pid=*/0);
    } else if (message->says == Says::kEnded) {
      attempt.end = std::move(message);
    }
  }
  if (party.shim.open()) return;
  if (!attempt.running) calls.push_back({job, Call::kLeaves});
  if (attempt.running && !attempt.end) RealMachine::Signal(job, SIGKILL, /*pid=*/0);
}

bool ShimMachine::ShouldSearch() {
  if (!should_search_) return false;
  search_waker_.Reset();
  return should_search_.exchange(false);
}

bool ShimMachine::IsMissed(pid_t pid) const {
  return std::any_of(parties_.begin(), parties_.end(), [pid](const auto& entry) {
    return entry.second.missed && entry.second.pid == pid;
  });
}

bool ShimMachine::CanRunAgain(JobId job) const {
  const Party& party = parties_.at(job);
  return party.shim.open() && party.attempt.end && !party.attempt.end->once;
}

bool ShimMachine::WasPaused(JobId job) {
  const PartiesLock lock(parties_mutex_);
  return parties_.at(job).was_paused;
}

void ShimMachine::Tell(JobId job, const Message& message) const {
  const PartiesLock lock(parties_mutex_);
  parties_.at(job).shim.Send(Encode(message));
}

std::string ShimMachine::OutputPath(const Party& party) const {
  const Message& offer = party.offer;
  return offer.output.empty() || offer.folder.empty() ? "" : PathIn(offer, offer.output);
}

void ShimMachine::DiscardOutput(JobId job) const {
  const Party& party = parties_.at(job);
  const std::string path = OutputPath(party);
  const std::optional<FileInfo> now = directory_.StatName(path);
  if (party.attempt.started && now && now->IsRegular() && now != party.attempt.old_output) {
    std::ignore = directory_.Remove(path);
  }
}

void ShimMachine::LetGo() {
  TakeCalls();
  for (const auto& [job, party] : parties_) {
    const auto& attempt = party.attempt;
    const bool was_killed = !party.missed && !party.shim.open() && !attempt.end;
    if (attempt.running && (was_killed || attempt.evicted)) {
      RealMachine::Signal(job, SIGKILL, /*pid=*/0);
      const Seconds deadline = Now() + tuning_.compiler_tidy_time;
      while (!IsGone(job) && Now() < deadline) Poller().Wait(kLookAgainForOrphans);
      DiscardOutput(job);
    }
  }
  const PartiesLock lock(parties_mutex_);
  let_go_ = true;
  for (auto& [job, party] : parties_) {
    if (party.attempt.running) RealMachine::Signal(job, SIGCONT, /*pid=*/0);
    party.shim = {};
  }
}

// For the governor.

void ShimMachine::Look(std::span<const JobId> jobs, Sample& sample) {
  const PartiesLock lock(parties_mutex_);
  RealMachine::Look(jobs, sample);
  const Supply& supply = sample.supply;
  Bytes unexplained = supply.limit - supply.headroom - sample.others.used;
  bool wakes = false;
  for (size_t i = 0; i < jobs.size(); ++i) {
    Party& party = parties_.at(jobs[i]);
    Usage& usage = sample.jobs[i];
    usage.alive |= !party.attempt.started;
    unexplained -= usage.size;
    if (party.missed && usage.processes.size() != 1) wakes = party.attempt.over = true;
  }
  // Searching costs far more than sampling, so it waits until something could matter.
  const Bytes notable = std::max(std::min(supply.headroom, supply.budget) * tuning_.search_share,
                                 tuning_.smallest_victim);
  least_unexplained_ = std::min(least_unexplained_, unexplained);
  if (wakes || unexplained - least_unexplained_ > notable ||
      sample.now - searched_at_ > tuning_.longest_between_searches) {
    least_unexplained_ = unexplained;
    searched_at_ = sample.now;
    search_waker_.Wake();  // First, so that ShouldSearch never leaves it readable.
    should_search_ = true;
  }
}

void ShimMachine::Signal(JobId job, int signal, int pid) {
  const PartiesLock lock(parties_mutex_);
  if (let_go_) return;
  Party& party = parties_.at(job);
  if (signal == SIGSTOP || signal == SIGCONT) {
    if (pid == 0) party.attempt.paused = signal == SIGSTOP;
    party.was_paused |= signal == SIGSTOP;
  } else if (!std::exchange(party.attempt.evicted, true)) {
    // Should we die now, the shim must not pass this signal on as the compiler's own end.
    party.shim.Send(Encode({.says = Says::kEvict}));
  }
  RealMachine::Signal(job, signal, pid);
}

int ShimMachine::Spawn(JobId job, Launch& launch) {
  Party& party = parties_.at(job);
  Message order{.says = Says::kStart, .first_to_die = launch.first_to_die};
  if (launch.threads > 0 && launch.command.size() < kLongestArgument / 2) {
    if (std::optional<Narrowing> narrowing =
            Narrow(launch.command, SurroundingsOf(party.offer, directory_), launch.threads,
                   launch.hidden_nvcc)) {
      if (narrowing->command != launch.command) order.command = std::move(narrowing->command);
      order.variables = std::move(narrowing->variables);
      launch.threads = narrowing->threads;
    }
  }
  const std::optional<FileInfo> old_output = directory_.StatName(OutputPath(party));
  {
    const PartiesLock lock(parties_mutex_);
    party.attempt = {.running = true, .started = party.missed, .old_output = old_output};
    Follow(job, party.missed ? party.pid : 0, /*leads_group=*/false);
  }
  party.shim.Send(Encode(order));  // The watcher knows nothing of the job yet.
  return 0;
}

// Every shim's descriptor is among the client's `wakers`.
std::optional<size_t> ShimMachine::Wait(Seconds until, std::span<const int> wakers) {
  Seconds timeout = until - Now();
  for (const auto& [job, party] : parties_) {
    if (party.attempt.running && !party.missed && !party.shim.open()) {
      timeout = std::min(timeout, kLookAgainForOrphans);
    }
  }
  poller_.Clear();
  for (const int waker : wakers) poller_.Add(waker);
  if (!poller_.Wait(timeout)) return std::nullopt;
  for (size_t i = 0; i < wakers.size(); ++i) {
    if (poller_.ready(i)) return i;
  }
  return std::nullopt;
}

std::optional<Exit> ShimMachine::Collect(JobId job) {
  const Exit unseen{.code = 1, .unseen = true};
  if (let_go_) return unseen;
  const Party& party = parties_.at(job);
  if (party.missed) {
    // Only its parent knows. Taken for a success, its size speaks for its siblings.
    const PartiesLock lock(parties_mutex_);
    return party.attempt.over ? std::optional(Exit()) : std::nullopt;
  }
  if (const std::optional<Message>& end = party.attempt.end) {
    Exit exit = Describe(job, {end->code, end->signal, Bytes(end->largest_process)}, end->output);
    exit.unseen = end->interrupted;
    return exit;
  }
  if (party.shim.open() || !IsGone(job)) return std::nullopt;
  DiscardOutput(job);
  return unseen;
}

void ShimMachine::Forget(JobId job) {
  const PartiesLock lock(parties_mutex_);
  auto& attempt = parties_.at(job).attempt;
  if (attempt.paused) RealMachine::Signal(job, SIGCONT, /*pid=*/0);
  attempt.running = false;
  RealMachine::Forget(job);
}

}  // namespace headroom
