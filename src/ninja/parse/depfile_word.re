// Edit depfile_word.re, not depfile_word.gen.cc.

#include "ninja/parse/depfile_word.h"

namespace headroom {

bool ReadDepfileWord(const char*& cursor, std::string& word) {
  word.clear();
  const char* p = cursor;
  const char* marker = nullptr;
  const auto finish = [&](bool ends_line) {
    cursor = p;
    return ends_line;
  };
  while (true) {
    const char* const start = p;
    /*!re2c
      re2c:define:YYCTYPE = "unsigned char";
      re2c:define:YYCURSOR = p;
      re2c:define:YYMARKER = marker;
      re2c:yyfill:enable = 0;
      re2c:indent:string = "  ";

      plain = [a-zA-Z0-9+?"'&,/_:.~(){}%=@[\]!\x80-\xFF-];
      line_end = "\r"? "\n";

      // Compilers double the backslashes before a space, then escape the space if it is in a name.
      "\\\\"* "\\ " {
        word.append((p - start) / 2 - 1, '\\') += ' ';
        continue;
      }
      "\\\\"+ " " {
        word.append(start, p - 1);
        return finish(false);
      }
      // Not an escape: a directory that ends in a backslash, and the colon after a target.
      "\\"+ ":" [\x00 \t\r\n] {
        word.append(start, p - 1);
        return finish(p[-1] == '\n');
      }
      "\\"+ [#:] {
        word.append(start + 1, p - 1) += p[-1];
        continue;
      }
      "$$" {
        word += '$';
        continue;
      }
      "\\"+ [^\x00\r\n] | plain+ {
        word.append(start, p);
        continue;
      }
      "\\" line_end { return finish(false); }
      line_end { return finish(true); }
      * { return finish(false); }
    */
  }
}

}  // namespace headroom
