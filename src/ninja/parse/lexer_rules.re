// The parts of Lexer that re2c generates. Edit lexer_rules.re, not lexer_rules.gen.cc.

#include "ninja/parse/lexer.h"

namespace headroom {

/*!re2c
  re2c:define:YYCTYPE = "unsigned char";
  re2c:define:YYCURSOR = p;
  re2c:define:YYMARKER = marker;
  re2c:yyfill:enable = 0;
  re2c:indent:string = "  ";

  name = [a-zA-Z0-9_.-]+;
  name_without_dots = [a-zA-Z0-9_-]+;
  line_end = "\r"? "\n";
*/

Token Lexer::Scan() {
  const char* p = cursor_;
  const char* marker = nullptr;
  const auto found = [&](Token token) {
    cursor_ = p;
    return token;
  };
  while (true) {
    last_ = p;
    /*!re2c
      " "* "#" [^\x00\n]* "\n" { continue; }
      " "* line_end { return found(Token::kNewline); }
      " "+ { return found(Token::kIndent); }
      "build" { return found(Token::kBuild); }
      "default" { return found(Token::kDefault); }
      "include" { return found(Token::kInclude); }
      "pool" { return found(Token::kPool); }
      "rule" { return found(Token::kRule); }
      "subninja" { return found(Token::kSubninja); }
      ":" { return found(Token::kColon); }
      "=" { return found(Token::kEquals); }
      "|" { return found(Token::kPipe); }
      "||" { return found(Token::kDoublePipe); }
      "|@" { return found(Token::kPipeAt); }
      name { return found(Token::kIdentifier); }
      "\x00" { return Token::kEnd; }
      * { return found(Token::kInvalid); }
    */
  }
}

void Lexer::SkipSpaces() {
  const char* p = cursor_;
  const char* marker = nullptr;
  while (true) {
    cursor_ = p;
    /*!re2c
      " "+ | "$" line_end { continue; }
      * { return; }
    */
  }
}

std::string_view Lexer::ReadName() {
  const char* p = last_ = cursor_;
  /*!re2c
    name {
      cursor_ = p;
      SkipSpaces();
      return {last_, p};
    }
    * { return {}; }
  */
}

bool Lexer::ReadEscape(std::vector<Fragment>& fragments) {
  const char* const start = cursor_;
  const char* p = start;
  const char* marker = nullptr;
  const auto found = [&](std::string_view text, bool is_variable) {
    if (!text.empty()) fragments.push_back({text, is_variable});
    cursor_ = p;
    return true;
  };
  /*!re2c
    "$" [$ :] { return found({start + 1, p}, false); }
    "$" line_end " "* { return found({}, false); }
    "$" name_without_dots { return found({start + 1, p}, true); }
    "${" name "}" { return found({start + 2, p - 1}, true); }
    * { return false; }
  */
}

}  // namespace headroom
