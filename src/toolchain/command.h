// What a command line says about the job it starts, before the job has ever run.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

struct CommandTraits {
  // Jobs of one kind tend to be of one size: "g++ c++", "nvcc cuda", "clang++ link", "protoc".
  std::string kind;
  Role role = Role::kOther;
  Venue venue = Venue::kOwnTree;
  // The line also runs something unknown, such as a post-build step, that may not bear repeating.
  bool has_other_steps = false;
  bool lto = false;
  bool nvcc = false;
  int nvcc_threads = 1;  // As the command asks; 0 means one for each processor.
  int gpu_targets = 0;   // At least 1 for nvcc.

  // How many targets nvcc really compiles at once; 1 for any other tool.
  int NvccParallelism(int processors) const;
};

// Looks past `cd x &&`, assignments, `env`, `cmake -E env` and launchers such as ccache.
CommandTraits ReadCommand(std::string_view command);

}  // namespace headroom
