#include "platform/kernel_file.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace headroom {

KernelFile::KernelFile(const std::string& path) : fd_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}

KernelFile::KernelFile(const Fd& directory, const char* name)
    : fd_(::openat(directory.get(), name, O_RDONLY | O_CLOEXEC)) {}

std::string_view KernelFile::Read(std::span<char> buffer) const {
  // The kernel hands out whole records, up to a page of them: far less than that was the last.
  constexpr ssize_t kShortRead = 1024;
  size_t size = 0;
  while (exists() && size < buffer.size()) {
    const ssize_t count =
        ::pread(fd_.get(), &buffer[size], buffer.size() - size, static_cast<off_t>(size));
    if (count > 0) size += static_cast<size_t>(count);
    if (count < kShortRead) break;
  }
  return {buffer.data(), size};
}

std::string KernelFile::ReadAll() const {
  std::string text;
  std::array<char, 4096> chunk;
  for (;;) {
    const ssize_t count =
        ::pread(fd_.get(), chunk.data(), chunk.size(), static_cast<off_t>(text.size()));
    if (count <= 0) return text;
    text.append(chunk.data(), static_cast<size_t>(count));
  }
}

std::optional<int64_t> KernelFile::ReadNumber() const {
  std::array<char, 64> buffer;
  std::string_view text = Read(buffer);
  return TakeNumber(text);
}

std::string_view TakeWord(std::string_view& text) {
  const auto is_gap = [](char c) { return c == ' ' || c == '\n' || c == '\t'; };
  size_t start = 0;
  while (start < text.size() && is_gap(text[start])) ++start;
  size_t end = start;
  while (end < text.size() && !is_gap(text[end])) ++end;
  const std::string_view word = text.substr(start, end - start);
  text.remove_prefix(end);
  return word;
}

std::optional<int64_t> TakeNumber(std::string_view& text) {
  const std::optional<uint64_t> number = ParseInteger<uint64_t>(TakeWord(text));
  if (!number) return std::nullopt;
  return static_cast<int64_t>(std::min(*number, uint64_t{1} << 56));
}

std::optional<int64_t> FindNumber(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, '\n');
    if (line.starts_with(key) && TakeWord(line) == key) return TakeNumber(line);
  }
  return std::nullopt;
}

std::optional<Bytes> ParseMeminfo(std::string_view meminfo, std::string_view key) {
  const std::optional<int64_t> kib = FindNumber(meminfo, key);
  if (!kib) return std::nullopt;
  return Bytes(std::min(*kib, Bytes::Unlimited().count() / 1024) * 1024);
}

}  // namespace headroom
