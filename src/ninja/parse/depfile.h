#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace headroom {

// Paths as written, unescaped but not canonicalised, in first-seen order and without repeats.
struct Depfile {
  std::vector<std::string> targets;
  std::vector<std::string> prerequisites;
};

// Reads the subset of Makefile syntax that compilers write. A NUL must follow `text`, as one does
// in FileContents and std::string. The error does not name the file.
Result<Depfile> ParseDepfile(std::string_view text);

}  // namespace headroom
