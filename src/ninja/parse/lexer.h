#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace headroom {

enum class Token : uint8_t {
  kInvalid,
  kBuild,
  kDefault,
  kInclude,
  kPool,
  kRule,
  kSubninja,
  kColon,
  kEquals,
  kPipe,
  kDoublePipe,
  kPipeAt,
  kIdentifier,
  kIndent,
  kNewline,
  kEnd,
};

// Part of a path or value as written: literal text, or a variable's name. It points into the file.
struct Fragment {
  std::string_view text;
  bool is_variable = false;
};
using Fragments = std::span<const Fragment>;

// Cuts a manifest or dyndep file into tokens, as its parser asks for them. Errors point at the
// last thing examined, exactly where Ninja's do.
class Lexer {
 public:
  // Both must outlive it, and a NUL must follow `text`.
  Lexer(std::string_view file_name, std::string_view text)
      : file_name_(file_name), text_(text), cursor_(text.data()), last_(cursor_) {}

  Token Next();
  void Unread() { cursor_ = last_; }  // The last token.
  bool Accept(Token token);           // Reads the next token only if it is this one.
  Result<> Expect(Token token);

  // Empty if no name is next. Keywords count as names.
  std::string_view ReadName();
  // These append to `fragments`. ReadPath appends nothing if the list of paths has ended.
  Result<> ReadPath(std::vector<Fragment>& fragments);
  Result<> ReadValue(std::vector<Fragment>& fragments);
  // Reads "NAME = VALUE", overwriting `value`, and returns the name.
  Result<std::string_view> ReadAssignment(std::vector<Fragment>& value);

  // "FILE:LINE: MESSAGE", then an excerpt with a caret if the column is near enough to show.
  Error ErrorHere(std::string_view message) const;
  Error Unexpected(Token token) const;

 private:
  Token Scan();
  void SkipSpaces();
  Result<> ReadUntil(const char* terminators, std::vector<Fragment>& fragments);
  bool ReadEscape(std::vector<Fragment>& fragments);

  std::string_view file_name_;
  std::string_view text_;
  const char* cursor_;
  const char* last_;
};

}  // namespace headroom
