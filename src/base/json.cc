#include "base/json.h"

#include "base/text.h"

namespace headroom {
namespace {

void AppendHexByte(std::string& text, unsigned char byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  text += kDigits[byte >> 4];
  text += kDigits[byte & 15];
}

// The length of the well-formed character that starts `text` (RFC 3629), or zero.
size_t Utf8Length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

}  // namespace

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
      json += "\\u00";
      AppendHexByte(json, byte);
    }
  }
}

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    if (length == 0) {
      json += "\\\\x";
      AppendHexByte(json, static_cast<unsigned char>(text[0]));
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
