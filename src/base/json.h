#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace headroom {

// Escapes what JSON requires and copies all other bytes, as Ninja's compilation database does: a
// path that is not UTF-8 then still names its file. Adds no quotes.
void AppendJsonEscaped(std::string& json, std::string_view text);

// A quoted string that is valid JSON whatever `text` holds, and safe inside a <script> element.
// A byte that is not UTF-8 is spelled out as the four characters \xNN.
std::string JsonString(std::string_view text);

// Builds an object a member at a time.
class JsonObject {
 public:
  JsonObject& Json(std::string_view name, std::string_view json);
  JsonObject& Text(std::string_view name, std::string_view text);
  JsonObject& Integer(std::string_view name, int64_t value);
  JsonObject& Number(std::string_view name, double value);  // To three decimals.
  JsonObject& Boolean(std::string_view name, bool value);
  JsonObject& Array(std::string_view name,
                    std::span<const std::string> json_items);  // A line each.

  std::string Close() const { return '{' + members_ + '}'; }

 private:
  std::string members_;
};

}  // namespace headroom
