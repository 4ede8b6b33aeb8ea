#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace headroom {

// The length of the well-formed character that starts `text` (RFC 3629), or zero.
size_t Utf8Length(std::string_view text);

// The four characters \xNN, as reports spell a byte that they cannot show.
std::string SpelledByte(char byte);

// `text` with its control characters, and the bytes that are not UTF-8, spelled that way.
std::string Printable(std::string_view text);

}  // namespace headroom
