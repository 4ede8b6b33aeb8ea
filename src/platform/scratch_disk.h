// The disk that takes jobs' memory: which folder, how much of it may be used, and its files.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

// Where to look, in order. `chosen` is the folder that the user names, if any.
std::vector<std::string> ScratchFolders(const std::string& build_folder, const std::string& chosen);

// Any thread may use it.
class ScratchDisk {
 public:
  static constexpr size_t kBatchSize = size_t{2} << 20;

  // The right to move memory, and room for two batches. One job has it at a time: that is as fast
  // as the disk goes, and keeps our own memory small however many jobs are parked.
  class Turn {
   public:
    explicit Turn(ScratchDisk& disk);
    Turn(const Turn&) = delete;
    ~Turn();

    char* buffer(size_t index) const { return buffers_ + index % 2 * kBatchSize; }
    bool has_buffers() const { return buffers_ != nullptr; }

   private:
    std::lock_guard<std::mutex> lock_;
    char* buffers_ = nullptr;
  };

  explicit ScratchDisk(std::vector<std::string> folders) : folders_(std::move(folders)) {}

  // The first of the folders that is on a disk with room, and that we can make a file in. Local
  // disks come before those of a network. The error says what is wrong with each. It may block.
  Result<std::string> Folder();
  // It has no name and mode 600, and is gone with its last descriptor or mapping.
  Result<Fd> NewFile();

 private:
  const std::vector<std::string> folders_;
  std::mutex choosing_;
  std::optional<std::string> folder_;
  std::mutex turn_;
};

// An error if writing `more` to the file would leave less than a tenth of its disk free.
Result<> CheckRoomOnDisk(const Fd& file, Bytes more);
Bytes SizeOnDisk(const Fd& file);
// Errors are the system's reason alone.
Result<> WriteAt(const Fd& file, const char* bytes, size_t size, uint64_t offset);
Result<> ReadAt(const Fd& file, char* bytes, size_t size, uint64_t offset);
void ReadSoon(const Fd& file, uint64_t offset,
              uint64_t size);  // Into the cache, in the background.
// Frees that part of the disk. It then reads as zeros.
bool PunchHole(const Fd& file, uint64_t offset, uint64_t size);

}  // namespace headroom
