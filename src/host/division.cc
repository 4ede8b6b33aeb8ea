#include "host/division.h"

#include <algorithm>
#include <unordered_set>

#include "governor/tuning.h"
#include "toolchain/command.h"

namespace headroom {

bool IsCompiler(const ProcessUsage& process) {
  const Role role = RoleOfProgram(process.name);
  return role == Role::kCompile || role == Role::kLink;
}

std::vector<const ProcessUsage*> HeadsOfParts(std::span<const ProcessUsage> processes,
                                              Division division) {
  std::vector<const ProcessUsage*> heads;
  std::unordered_set<int> taken;
  for (const ProcessUsage& process : processes) {
    if (process.heads_branch) continue;
    if (!taken.contains(process.parent)) {
      const bool is_compiler = division.compilers && !process.forked && IsCompiler(process);
      if (!is_compiler && process.size < division.least) continue;
      heads.push_back(&process);
    }
    taken.insert(process.pid);
  }
  return heads;
}

Usage UsageOf(const TreeUsage& tree) {
  Usage usage{.size = tree.size,
              .cpu = tree.cpu,
              .user_cpu = tree.user_cpu,
              .runnable = tree.runnable,
              .in_io = tree.in_io,
              .has_outsiders = tree.has_outsiders,
              .any_stopped = tree.any_stopped};
  const std::vector<ProcessUsage>& processes = tree.processes;
  std::vector<int> above_workers;
  for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
    usage.largest_process = std::max(usage.largest_process, process->size);
    usage.runs_compiler = usage.runs_compiler || RoleOfProgram(process->name) != Role::kOther;
    usage.runs_nvcc |= process->name == "nvcc";
    const bool waits = std::ranges::count(above_workers, process->pid) > 0;
    if (waits || process->size >= Usage::kLarge) above_workers.push_back(process->parent);
    if (!waits && process->size >= Usage::kLarge) ++usage.workers;
  }
  if (processes.size() > 1) {
    usage.pieces = static_cast<int>(HeadsOfParts(processes, {Tuning().trifle}).size());
  }
  return usage;
}

}  // namespace headroom
