#include "ninja/parse/lexer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"

namespace headroom {
namespace {

std::string_view TokenName(Token token) {
  constexpr std::array<std::string_view, static_cast<size_t>(Token::kEnd) + 1> kNames = {
      "lexing error", "'build'", "'default'", "'include'", "'pool'", "'rule'",
      "'subninja'",   "':'",     "'='",       "'|'",       "'||'",   "'|@'",
      "identifier",   "indent",  "newline",   "eof"};
  return kNames[static_cast<size_t>(token)];
}

}  // namespace

Token Lexer::Next() {
  const Token token = Scan();
  if (token != Token::kNewline && token != Token::kEnd) SkipSpaces();
  return token;
}

bool Lexer::Accept(Token token) {
  if (Next() == token) return true;
  Unread();
  return false;
}

Result<> Lexer::Expect(Token token) {
  const Token found = Next();
  if (found == token) return {};
  return ErrorHere(Concat("expected ", TokenName(token), ", got ", TokenName(found),
                          token == Token::kColon ? " ($ also escapes ':')" : ""));
}

// Nearly all of a manifest is literal text, which the C library crosses many bytes at a time.
Result<> Lexer::ReadUntil(const char* terminators, std::vector<Fragment>& fragments) {
  while (true) {
    const size_t size = std::strcspn(cursor_, terminators);
    if (size > 0) fragments.push_back({{cursor_, size}});
    last_ = cursor_ += size;
    if (*cursor_ != '$') break;
    if (!ReadEscape(fragments)) return ErrorHere("bad $-escape (literal $ must be written as $$)");
  }
  if (*cursor_ == '\0') return ErrorHere("unexpected EOF");
  if (*cursor_ == '\r' && cursor_[1] != '\n') return ErrorHere("lexing error");
  return {};
}

Result<> Lexer::ReadPath(std::vector<Fragment>& fragments) {
  RETURN_IF_ERROR(ReadUntil("$\r\n :|", fragments));
  SkipSpaces();
  return {};
}

Result<> Lexer::ReadValue(std::vector<Fragment>& fragments) {
  RETURN_IF_ERROR(ReadUntil("$\r\n", fragments));
  cursor_ += *cursor_ == '\r' ? 2 : 1;
  return {};
}

Result<std::string_view> Lexer::ReadAssignment(std::vector<Fragment>& value) {
  const std::string_view name = ReadName();
  if (name.empty()) return ErrorHere("expected variable name");
  RETURN_IF_ERROR(Expect(Token::kEquals));
  value.clear();
  RETURN_IF_ERROR(ReadValue(value));
  return name;
}

Error Lexer::ErrorHere(std::string_view message) const {
  constexpr size_t kExcerptWidth = 72;
  const std::string_view before(text_.data(), last_);
  const size_t line_start = before.rfind('\n') + 1;
  const size_t column = before.size() - line_start;
  const auto line_number = std::count(before.begin(), before.end(), '\n') + 1;
  std::string text = Concat(file_name_, ':', line_number, ": ", message, '\n');
  if (column > 0 && column < kExcerptWidth) {
    const char* const line = text_.data() + line_start;
    const size_t size = std::min(std::strcspn(line, "\n"), kExcerptWidth);
    text += Concat(std::string_view(line, size), size == kExcerptWidth ? "...\n" : "\n",
                   std::string(column, ' '), "^ near here");
  }
  return {text};
}

Error Lexer::Unexpected(Token token) const {
  if (token != Token::kInvalid) return ErrorHere(Concat("unexpected ", TokenName(token)));
  return ErrorHere(*last_ == '\t' ? "tabs are not allowed, use spaces" : "lexing error");
}

}  // namespace headroom
