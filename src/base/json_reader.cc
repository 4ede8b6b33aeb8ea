#include "base/json_reader.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace headroom {
namespace {

constexpr int kDeepestJson = 100;

void AppendCodePoint(std::string& text, char32_t code) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((more == 0 ? 0 : 0xff80 >> more) | code >> (6 * more));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

}  // namespace

JsonReader::JsonReader(std::string_view json) : json_(json), rest_(json) {
  Take("\xef\xbb\xbf");  // Some editors begin a file with this.
}

void JsonReader::Object(std::string_view what,
                        const std::function<void(const std::string&)>& member) {
  Expect("{", what, "an object");
  Items("}", [&] {
    const std::string name = Text("a member's name");
    if (!Take(":")) return Fail("expected ':'");
    if (!Take("null")) member(name);
  });
}

void JsonReader::Array(std::string_view what, const std::function<void()>& item) {
  Expect("[", what, "an array");
  Items("]", item);
}

std::string JsonReader::Text(std::string_view what) {
  Expect("\"", what, "a string");
  std::string text;
  while (!failed()) {
    const size_t plain = std::min(rest_.find_first_of("\"\\\n"), rest_.size());
    text += rest_.substr(0, plain);
    rest_.remove_prefix(plain);
    if (!rest_.starts_with('\\')) break;
    TakeEscape(text);
  }
  if (!rest_.starts_with('"') || !Take("\"")) Fail("a string is not closed");
  return text;
}

double JsonReader::Number(std::string_view what) {
  Peek();
  const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789+-.eE"));
  const char* const last = digits.data() + digits.size();
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  if (error != std::errc() || end != last) {
    Fail(Concat(what, " must be a number"));
    return 0;
  }
  rest_.remove_prefix(digits.size());
  return value;
}

void JsonReader::Skip() {
  const char next = Peek();
  if (next == '{') return Object("", [this](const std::string&) { Skip(); });
  if (next == '[') return Array("", [this] { Skip(); });
  if (next == '"') {
    Text("");
  } else if (next == '-' || (next >= '0' && next <= '9')) {
    Number("a value that begins with a digit");
  } else if (!Take("true") && !Take("false") && !Take("null")) {
    Fail("expected a value");
  }
}

void JsonReader::Fail(std::string_view message) {
  if (failed()) return;
  const std::string_view read = json_.substr(0, json_.size() - rest_.size());
  const bool cut_short = rest_.empty() && depth_ > 0;
  error_ = Error{Concat("line ", 1 + std::count(read.begin(), read.end(), '\n'), ": ",
                        cut_short ? "the text ends too soon" : message)};
  rest_ = {};
}

Result<> JsonReader::Finish() {
  Peek();
  if (!rest_.empty()) Fail("more text follows the end");
  if (error_) return *error_;
  return {};
}

char JsonReader::Peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  return rest_.empty() ? '\0' : rest_.front();
}

bool JsonReader::Take(std::string_view token) {
  Peek();
  if (!rest_.starts_with(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void JsonReader::Expect(std::string_view token, std::string_view what, std::string_view kind) {
  if (!Take(token)) Fail(Concat(what, " must be ", kind));
}

void JsonReader::Items(std::string_view close, const std::function<void()>& item) {
  if (++depth_ > kDeepestJson) Fail("values are nested too deeply");
  if (!failed() && !Take(close)) {
    do {
      item();
    } while (Take(","));
    if (!Take(close)) Fail(Concat("expected ',' or '", close, "'"));
  }
  --depth_;
}

char32_t JsonReader::TakeHex() {
  const auto code =
      rest_.size() < 6 ? std::nullopt : ParseInteger<uint16_t>(rest_.substr(2, 4), 16);
  if (!code) {
    Fail("\\u needs four hexadecimal digits");
    return 0;
  }
  rest_.remove_prefix(6);
  return *code;
}

void JsonReader::TakeEscape(std::string& text) {
  if (rest_.starts_with("\\u")) {
    char32_t code = TakeHex();
    while (code >> 10 == 0xd800 >> 10 && rest_.starts_with("\\u")) {
      const char32_t next = TakeHex();
      const bool pair = next >> 10 == 0xdc00 >> 10;
      if (!pair) AppendCodePoint(text, code);
      code = pair ? 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff)) : next;
    }
    return AppendCodePoint(text, code);
  }
  constexpr std::string_view kEscapes = "\"\\/bfnrt";
  const size_t which = rest_.size() < 2 ? std::string_view::npos : kEscapes.find(rest_[1]);
  if (which == std::string_view::npos) return Fail("a backslash in a string must be doubled");
  text += std::string_view("\"\\/\b\f\n\r\t")[which];
  rest_.remove_prefix(2);
}

}  // namespace headroom
