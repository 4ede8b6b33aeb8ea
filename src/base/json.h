#pragma once

#include <string>
#include <string_view>

namespace headroom {

// Escapes what JSON requires and copies all other bytes, as Ninja's compilation database does: a
// path that is not UTF-8 then still names its file. Adds no quotes.
void AppendJsonEscaped(std::string& json, std::string_view text);

// A quoted string that is valid JSON whatever `text` holds, and safe inside a <script> element.
// A byte that is not UTF-8 is spelled out as the four characters \xNN.
std::string JsonString(std::string_view text);

}  // namespace headroom
