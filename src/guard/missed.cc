#include "guard/missed.h"

#include <string_view>

#include "preload/hook.h"
#include "toolchain/command.h"

namespace headroom {
namespace {

bool IsShim(const ProcessStat& stat) { return std::string_view(stat.name.data()) == kShimName; }

bool IsCompiler(std::string_view name) {
  const Role role = RoleOfProgram(name);
  return role == Role::kCompile || role == Role::kLink;
}

}  // namespace

std::vector<MissedProcess> FindMissed(ProcFs& proc, pid_t command, const IsGoverned& is_governed,
                                      const Tuning& tuning) {
  std::vector<MissedProcess> found;
  proc.VisitFamily(command, [&](const ProcFs::Relative& process) {
    if (IsShim(process.stat) || is_governed(process.pid)) return false;
    if (process.has_children) return true;
    const std::string_view name = process.stat.name.data();
    const bool is_compiler = IsCompiler(name) || IsCompiler(process.parent_name);
    // A driver that is about to become a shim is smaller than either.
    const Bytes least = is_compiler ? tuning.smallest_victim : tuning.small;
    if (proc.PrivateSize(process.pid) >= least && RoleOfProgram(name) != Role::kNestedBuild) {
      found.push_back({process.pid, std::string(name), is_compiler});
    }
    return false;
  });
  return found;
}

bool IsInsideJob(ProcFs& proc, pid_t pid, pid_t command, const IsGoverned& is_governed) {
  for (const pid_t start = pid; pid > 0;) {
    const std::optional<ProcessStat> stat = proc.ReadStat(proc.Open(pid, "stat"));
    if (!stat) break;
    if (pid != start && (IsShim(*stat) || is_governed(pid))) return true;
    pid = pid == command ? 0 : stat->parent;
  }
  return false;
}

}  // namespace headroom
