#include "host/servers.h"

#include <algorithm>

#include "base/text.h"
#include "governor/tuning.h"
#include "host/division.h"
#include "platform/clock.h"
#include "toolchain/invocation.h"
#include "toolchain/operands.h"

namespace headroom {
namespace {

constexpr Bytes kLargestClient = Tuning().largest_client;
// A new process may yet turn into a compiler, and its client may yet be seen to wait.
constexpr Seconds kTimeToTell = 1s;

struct Client {
  TreeId job;
  const ProcessUsage* process;
  std::optional<Errand> errand{};
};

std::vector<Client> ClientsIn(const ProcessTrees& trees, std::span<const TreeId> jobs) {
  std::vector<Client> clients;
  for (const TreeId job : jobs) {
    const TreeUsage& usage = trees.usage(job);
    if (std::ranges::none_of(usage.processes, &ProcessUsage::waits)) continue;
    for (const ProcessUsage& process : usage.processes) {
      // A compiler that is still small, or parked, must not claim the server's next one.
      if (process.size < kLargestClient && !process.is_outsider) clients.push_back({job, &process});
    }
  }
  return clients;
}

bool IsBelowAny(pid_t pid, std::span<const pid_t> ancestors) {
  for (std::optional<ProcessStat> stat; !ancestors.empty() && (stat = StatOf(pid));) {
    pid = stat->parent;
    if (pid > 0 && std::ranges::count(ancestors, pid) > 0) return true;
  }
  return false;
}

bool NamesFile(const Errand& errand, std::string_view path) {
  return std::ranges::any_of(
      errand.arguments, [path](std::string_view word) { return FileName(word) == FileName(path); });
}

// A server that runs nvcc's steps by itself does so in a temporary folder, on files that are named
// after the source.
bool MentionsSourceOf(const Errand& client, const Errand& compiler) {
  const auto source = std::ranges::find_if(
      client.arguments, [](std::string_view word) { return !LanguageOfFile(word).empty(); });
  if (source == client.arguments.end()) return false;
  const std::string_view name = FileName(*source);
  return std::ranges::any_of(compiler.arguments, [name](std::string_view word) {
    return FileName(word).starts_with(name.substr(0, name.rfind('.') + 1));
  });
}

Client* ClientOf(const ProcFs::Sighting& compiler, std::vector<Client>& clients) {
  const Errand errand = ErrandOf(compiler.pid);
  const std::vector<std::string_view> words(errand.arguments.begin(), errand.arguments.end());
  const Operands operands = ReadOperands(words, [](std::string_view path) {
    return LanguageOfFile(path).empty() ? PathKind::kOther : PathKind::kFile;
  });
  const std::string_view file = operands.output.empty() ? operands.input : operands.output;
  const std::optional<ProcessStat> server = StatOf(compiler.stat.parent);
  Client* likely = nullptr;
  for (Client& client : clients) {
    if (!client.errand) client.errand = ErrandOf(client.process->pid);
    if (!file.empty() && !errand.folder.empty() && errand.folder == client.errand->folder &&
        NamesFile(*client.errand, file)) {
      return &client;
    }
    if (likely == nullptr && server && client.process->name == server->name.data() &&
        ReadCommand(client.process->name + " cc -c").venue == Venue::kLocalServer &&
        MentionsSourceOf(*client.errand, errand)) {
      likely = &client;
    }
  }
  return likely;
}

}  // namespace

void Servers::AdoptCompilers(ProcessTrees& trees, std::span<const TreeId> jobs,
                             std::span<const pid_t> peers, bool any_cgroup) {
  std::vector<Client> clients = ClientsIn(trees, jobs);
  if (clients.empty()) return;
  if (std::exchange(last_pid_, trees.last_pid()) == last_pid_ && last_pid_ && young_.empty()) {
    return;
  }
  std::vector<std::pair<TreeId, pid_t>> found;
  for (const ProcFs::Sighting& compiler : NewCompilers(trees)) {
    if (!any_cgroup && !SharesOurCgroups(compiler.pid)) continue;
    const Client* const client = ClientOf(compiler, clients);
    if (client != nullptr && !IsBelowAny(compiler.pid, peers)) {
      found.emplace_back(client->job, compiler.pid);
    }
  }
  for (const auto& [job, pid] : found) trees.AdoptOutsider(job, pid);
}

std::vector<ProcFs::Sighting> Servers::NewCompilers(const ProcessTrees& trees) {
  const Seconds now = MonotonicNow();
  const bool is_first = !proc_;  // Then all processes are new to us, and few of them young.
  if (is_first) proc_.emplace("");
  std::vector<ProcFs::Sighting> compilers;
  const auto consider = [&](pid_t pid, const ProcessStat& stat, Seconds first_seen) {
    const bool is_compiler = !stat.forked && IsCompiler({.name = stat.name.data()});
    if (is_compiler) compilers.push_back({pid, stat});
    if (now - first_seen < kTimeToTell && (is_compiler || !is_first || stat.state == 'R')) {
      young_.emplace_back(pid, first_seen);
    }
  };
  for (const auto& [pid, first_seen] : std::exchange(young_, {})) {
    const std::optional<ProcessStat> stat = trees.IsMember(pid) ? std::nullopt : StatOf(pid);
    if (stat) consider(pid, *stat, first_seen);
  }
  for (const auto& [pid, stat] : proc_->Newcomers()) {
    if (!trees.IsMember(pid)) consider(pid, stat, now);
  }
  return compilers;
}

}  // namespace headroom
