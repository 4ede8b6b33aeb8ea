#include "governor/division.h"

#include <unordered_set>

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

}  // namespace headroom
