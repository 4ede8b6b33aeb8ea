#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "platform/fd.h"

namespace headroom {

// A file of /proc or /sys, kept open to be read again and again. A missing one reads as empty.
class KernelFile {
 public:
  KernelFile() = default;
  explicit KernelFile(const std::string& path);
  KernelFile(const Fd& directory, const char* name);

  bool exists() const { return fd_.valid(); }

  // The present content, as far as it fits `buffer`.
  std::string_view Read(std::span<char> buffer) const;
  // The same for a file of any length. It allocates.
  std::string ReadAll() const;
  // The number that the file starts with. Absent for "max" or "-1", which mean no limit.
  std::optional<int64_t> ReadNumber() const;

 private:
  Fd fd_;
};

// Removes the next word from `text` and returns it. Words are separated by spaces and line ends.
std::string_view TakeWord(std::string_view& text);

// The same for a count. It is capped, so that a few can be added without overflow.
std::optional<int64_t> TakeNumber(std::string_view& text);

// The count on the line that starts with the word `key`, as in memory.stat or meminfo.
std::optional<int64_t> FindNumber(std::string_view text, std::string_view key);

// A field of /proc/meminfo; `key` includes the colon.
std::optional<Bytes> ParseMeminfo(std::string_view meminfo, std::string_view key);

}  // namespace headroom
