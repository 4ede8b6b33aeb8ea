// The pages that were taken from a process, which stays held until all are back.
#pragma once

#include <functional>
#include <vector>

#include "platform/scratch_disk.h"
#include "platform/visit.h"

namespace headroom {

class ParkedPages {
 public:
  // Is told of each batch that has moved. Returning false stops the work there.
  using Progress = std::function<bool(Bytes moved)>;

  explicit ParkedPages(Fd file);

  // Moves pages to the file until none is left, or `progress` says to stop. After an error,
  // whatever is not in the file is still in the process.
  Result<> Take(Visit& visit, const ScratchDisk::Turn& turn, const Progress& progress);
  // After an error, pages are missing and the process must not run.
  Result<> PutBack(const AddressSpace& memory, const ScratchDisk::Turn& turn,
                   const Progress& progress);

  Bytes size() const { return size_; }

 private:
  struct Batch {
    std::vector<AddressRange> runs;
    std::vector<AddressRange> spans;  // The same, joined wherever no page lies between.
    uint64_t size = 0;
    uint64_t offset = 0;
    uint64_t checksum = 0;
  };
  class Finder;

  Result<> Write(const Batch& batch, const char* bytes) const;

  Fd file_;
  bool is_direct_;  // It bypasses the page cache, which would only move the memory.
  std::vector<Batch> batches_;
  Bytes size_;
};

}  // namespace headroom
