// The shared memory through which the processes of one spilled job, and the governor, keep track
// of each other. The governor makes it, and names it in the job's environment.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace headroom {

inline constexpr const char* kSpillVariable = "HEADROOM_SPILL";

struct SpillAccount {
  static constexpr uint64_t kMagic = 0x316c6c6970736868;
  // Each process's file is sparse, and this long.
  static constexpr uint64_t kFileSize = uint64_t{1} << 39;

  struct Process {
    std::atomic<int32_t> pid;    // 0 if the entry is free.
    std::atomic<int32_t> file;   // Its descriptor for its file, or 0.
    std::atomic<uint64_t> kept;  // Bytes of its heap that are not in the file.
  };

  uint64_t magic;
  uint64_t allowance;          // Bytes that the processes may keep, together.
  uint64_t disk_reserve;       // Bytes of the disk that must stay free.
  std::atomic<int32_t> error;  // The errno for which a process gave up.
  std::array<char, 4096> directory;
  std::array<Process, 128> processes;
};

}  // namespace headroom
