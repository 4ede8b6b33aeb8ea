// What a command line says about the job it starts, before the job has ever run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

enum class Role : uint8_t {
  kOther,  // Unknown, so perhaps not safe to run twice.
  kCompile,
  kLink,
  kArchive,
  kNestedBuild,  // ninja, make, `cmake --build`, cargo, pip: it starts jobs of its own.
};

// Where the work may happen. Either kind of client can fall back to compiling in its own tree.
enum class Venue : uint8_t {
  kOwnTree,
  kLocalServer,  // sccache: on this machine, but not among the job's descendants.
  kRemote,       // distcc, icecream.
};

// What a command finds around it. Both may be empty functions, and return "" for what is missing.
struct Surroundings {
  std::function<std::string(std::string_view name)> variable;
  std::function<std::string(std::string_view path)> read_file;  // From where the command starts.
};

// How many parts of its work a tool takes on at once.
struct Parallelism {
  static constexpr int kEveryProcessor = 0;
  int threads = 1;
  int parts = std::numeric_limits<int>::max();  // Such as GPU targets; more threads would idle.

  int On(int processors) const {
    return std::max(1, std::min(threads == kEveryProcessor ? processors : threads, parts));
  }
};

struct CommandTraits {
  // Jobs of one kind tend to be of one size: "g++ c++", "nvcc cuda", "clang++ link", "protoc".
  std::string kind;
  Role role = Role::kOther;
  Venue venue = Venue::kOwnTree;
  // The line also runs something unknown, such as a post-build step, that may not bear repeating.
  bool has_other_steps = false;
  bool lto = false;
  bool nvcc = false;
  bool cached = false;         // It goes through ccache, sccache or buildcache.
  Bytes first_guess = 48_MiB;  // With one thread.
  // Limits that it puts on itself. Hitting one looks much like running out of memory.
  Seconds own_timeout{};          // From `timeout`; zero if there is none.
  bool own_memory_limit = false;  // From `ulimit -v` or `prlimit`.
  Parallelism parallelism;

  // How many parts the tool really works on at once if left alone; 1 for most.
  int Threads(int processors) const { return parallelism.On(processors); }
  bool is_toolchain() const { return role == Role::kCompile || role == Role::kLink; }
  bool is_restartable() const {
    return (is_toolchain() || role == Role::kArchive) && !has_other_steps;
  }
};

// Looks past `cd x &&`, assignments, `env`, `cmake -E env` and launchers such as ccache.
CommandTraits ReadCommand(std::string_view command, const Surroundings& around = {});

// By a program's path, or by the kernel's name for it, which is cut to 15 bytes. A compiler's
// driver is kCompile, whatever it is doing, and so are the programs that it starts, such as
// cc1plus.
Role RoleOfProgram(std::string_view name);

}  // namespace headroom
