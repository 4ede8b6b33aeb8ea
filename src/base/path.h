#pragma once

#include <string>
#include <string_view>

namespace headroom {

// Drops empty and "." components and cancels "..", without looking at the disk. A path that
// cancels out is "."; an empty one stays empty.
std::string CanonicalPath(std::string_view path);

// The same without a copy: returns `path` itself if it is canonical, else a view of `buffer`.
std::string_view CanonicalPath(std::string_view path, std::string& buffer);

// What precedes the last component, without trailing slashes; empty if there is nothing.
std::string_view ParentPath(std::string_view path);

// "directory/name", or `name` alone if `directory` is empty.
std::string JoinPath(std::string_view directory, std::string_view name);

// Appends `word` as one word of the shell, in exactly the form that `$in` uses.
void AppendShellQuoted(std::string& text, std::string_view word);
std::string ShellQuoted(std::string_view word);

}  // namespace headroom
