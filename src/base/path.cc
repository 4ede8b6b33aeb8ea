#include "base/path.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace headroom {
namespace {

// False only if no component is empty or begins with a dot, leading ".." aside. Nearly every path
// in a manifest is settled by this one pass.
bool MayNeedCanonicalising(std::string_view path) {
  while (path.starts_with("../") && path.size() > 3 && path[3] != '/') path.remove_prefix(3);
  if (path.starts_with('.') || path.ends_with('/')) return true;
  bool found = false;
  for (size_t i = 1; i < path.size(); ++i) {
    found |= (path[i - 1] == '/') & ((path[i] | 1) == '/');  // '.' differs from '/' in bit 0.
  }
  return found;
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
  buffer.assign(path.starts_with('/') ? "/" : "");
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
