#include "base/json.h"

#include "base/text.h"
#include "base/utf8.h"

namespace headroom {

void AppendJsonEscaped(std::string& json, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= ' ' && c != '"' && c != '\\') {
      json += c;
    } else if (const size_t special = kSpecial.find(c); special != std::string_view::npos) {
      json += '\\';
      json += kLetters[special];
    } else {
      json += "\\u00" + SpelledByte(c).substr(2);
    }
  }
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    if (length == 0) {
      json += '\\' + SpelledByte(text[0]);
    } else if (text[0] == '<') {
      json += "\\u003c";
    } else {
      AppendJsonEscaped(json, text.substr(0, length));
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return json + '"';
}

JsonObject& JsonObject::Json(std::string_view name, std::string_view json) {
  members_ += Concat(members_.empty() ? "" : ", ", JsonString(name), ": ", json);
  return *this;
}

JsonObject& JsonObject::Text(std::string_view name, std::string_view text) {
  return Json(name, JsonString(text));
}

JsonObject& JsonObject::Integer(std::string_view name, int64_t value) {
  return Json(name, std::to_string(value));
}

JsonObject& JsonObject::Number(std::string_view name, double value) {
  return Json(name, Fixed(value, 3));
}

JsonObject& JsonObject::Boolean(std::string_view name, bool value) {
  return Json(name, value ? "true" : "false");
}

JsonObject& JsonObject::Array(std::string_view name, std::span<const std::string> json_items) {
  std::string items;
  for (const std::string& item : json_items) items += Concat(items.empty() ? "\n" : ",\n", item);
  return Json(name, Concat('[', items, items.empty() ? "]" : "\n]"));
}

}  // namespace headroom
