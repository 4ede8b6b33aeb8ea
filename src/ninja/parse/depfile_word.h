#pragma once

#include <string>

namespace headroom {

// Reads one word of a depfile, which may be empty, into `word`, and moves `cursor` past it and the
// separator after it. A NUL is a separator like any other. Returns whether the line ended too.
bool ReadDepfileWord(const char*& cursor, std::string& word);

}  // namespace headroom
