#include "base/path.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "base/text.h"

namespace headroom {
namespace {

// Whether a slash in `path` is followed by a slash or a dot. It looks at eight bytes at a time.
bool HasSlashThenSlashOrDot(std::string_view path) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  constexpr size_t kStep = sizeof(uint64_t);
  if (path.size() <= kStep) return Contains(path, "//") || Contains(path, "/.");
  const auto is_found_at = [path](size_t offset) {
    uint64_t here = 0;
    uint64_t next = 0;
    std::memcpy(&here, &path[offset], kStep);
    std::memcpy(&next, &path[offset + 1], kStep);
    // A byte of this is zero at a match, since '.' and '/' differ only in their lowest bit.
    const uint64_t misses = (here ^ kEachByte * '/') | ((next | kEachByte) ^ kEachByte * '/');
    return ((misses - kEachByte) & ~misses & kEachByte * 0x80) != 0;
  };
  const size_t last = path.size() - kStep - 1;
  for (size_t offset = 0; offset < last; offset += kStep) {
    if (is_found_at(offset)) return true;
  }
  return is_found_at(last);
}

// False only if no component is empty or begins with a dot, leading ".." aside. That settles
// nearly every path in a manifest.
bool MayNeedCanonicalising(std::string_view path) {
  while (path.starts_with("../") && path.size() > 3 && path[3] != '/') path.remove_prefix(3);
  return path.starts_with('.') || path.ends_with('/') || HasSlashThenSlashOrDot(path);
}

constexpr std::array<bool, 256> kNeedsNoQuotes = [] {
  std::array<bool, 256> table{};
  for (const char c :
       std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-./")) {
    table[static_cast<unsigned char>(c)] = true;
  }
  return table;
}();

}  // namespace

std::string_view CanonicalPath(std::string_view path, std::string& buffer) {
  if (!MayNeedCanonicalising(path)) return path;
  buffer.clear();
  if (path.starts_with('/')) buffer += '/';
  const size_t root = buffer.size();
  size_t ordinary_components = 0;
  while (!path.empty()) {
    const std::string_view component = TakeUntil(path, '/');
    if (component.empty() || component == ".") continue;
    if (component == ".." && ordinary_components > 0) {
      const size_t slash = buffer.rfind('/');
      buffer.resize(slash == std::string::npos ? 0 : std::max(slash, root));
      --ordinary_components;
      continue;
    }
    if (buffer.size() > root) buffer += '/';
    buffer += component;
    if (component != "..") ++ordinary_components;
  }
  if (buffer.empty()) buffer.push_back('.');
  return buffer;
}

std::string CanonicalPath(std::string_view path) {
  std::string buffer;
  return std::string(CanonicalPath(path, buffer));
}

std::string_view ParentPath(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {};
  return path.substr(0, path.find_last_not_of('/', slash) + 1);
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return directory.empty() ? std::string(name) : Concat(directory, '/', name);
}

void AppendShellQuoted(std::string& text, std::string_view word) {
  if (std::all_of(word.begin(), word.end(), [](unsigned char c) { return kNeedsNoQuotes[c]; })) {
    text += word;
    return;
  }
  text += '\'';
  for (const char c : word) {
    if (c == '\'') text += "'\\'";
    text += c;
  }
  text += '\'';
}

std::string ShellQuoted(std::string_view word) {
  std::string text;
  AppendShellQuoted(text, word);
  return text;
}

}  // namespace headroom
