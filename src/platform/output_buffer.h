#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "platform/fd.h"

namespace headroom {

// What a job has printed. All but the last little of it waits in a file that has no name, so noisy
// jobs do not fill the memory limit. What cannot be written there stays in memory.
//
// Of a job that prints more than 48 MiB, the first and the last 16 MiB are kept.
class OutputBuffer {
 public:
  // The file is made in this directory, which must stay open, or failing that in /var/tmp.
  explicit OutputBuffer(int directory_fd) : directory_(directory_fd) {}

  void Append(std::string_view text);
  std::string Take();  // Leaves the buffer empty.

 private:
  struct Block {
    size_t offset;     // In the file.
    std::string text;  // Empty if it is in the file.
  };

  void FinishBlock();

  int directory_;
  Fd file_;
  std::vector<Block> blocks_;
  size_t omitted_blocks_ = 0;
  std::string tail_;  // Less than a block.
};

}  // namespace headroom
