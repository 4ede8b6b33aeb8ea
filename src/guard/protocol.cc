#include "guard/protocol.h"

#include <algorithm>

#include "base/text.h"

// A message is a row of fields, each ended by a NUL: the version, the members in order, and then
// the variables.

namespace headroom {
namespace {

constexpr std::string_view kProtocolVersion = "headroom 1";

void ForEachField(auto& m, const auto& number, const auto& text) {
  number(m.says), number(m.once), number(m.interrupted), number(m.apart), number(m.first_to_die);
  number(m.code), number(m.signal), number(m.largest_process), number(m.stdin_source);
  text(m.command), text(m.folder), text(m.name), text(m.input), text(m.output);
}

}  // namespace

std::string Encode(const Message& message) {
  std::string bytes = Concat(kProtocolVersion, '\0');
  const auto text = [&](std::string field) {
    std::replace(field.begin(), field.end(), '\0', ' ');  // Only what a job printed can hold one.
    bytes += field += '\0';
  };
  ForEachField(
      message, [&](auto field) { text(std::to_string(static_cast<int64_t>(field))); }, text);
  for (const std::string& variable : message.variables) text(variable);
  return bytes;
}

std::optional<Message> Decode(std::string_view bytes) {
  bool whole = bytes.ends_with('\0') && TakeUntil(bytes, '\0') == kProtocolVersion;
  const auto next = [&] {
    whole = whole && !bytes.empty();
    return TakeUntil(bytes, '\0');
  };
  const auto number = [&]<class T>(T& field) {
    const std::optional<int64_t> value = ParseInteger<int64_t>(next());
    field = static_cast<T>(value.value_or(0));
    whole = whole && value == static_cast<int64_t>(field);
  };
  Message message;
  ForEachField(message, number, [&](std::string& field) { field = next(); });
  while (!bytes.empty()) message.variables.emplace_back(next());
  if (!whole || message.says > Says::kFinish) return std::nullopt;
  return message;
}

}  // namespace headroom
