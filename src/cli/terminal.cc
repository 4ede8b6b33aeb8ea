#include "cli/terminal.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/escape_codes.h"
#include "base/text.h"
#include "platform/program.h"

namespace headroom {
namespace {

bool IsSwitchedOn(const char* variable) {
  const char* value = getenv(variable);
  return value != nullptr && std::string_view(value) != "0";
}

}  // namespace

TerminalTraits DetectTerminal() {
  const char* term = getenv("TERM");
  const bool smart = term != nullptr && std::string_view(term) != "dumb" && IsStdoutTerminal();
  const bool colour = IsSwitchedOn("FORCE_COLOR") ||
                      (!IsSwitchedOn("NO_COLOR") && (smart || IsSwitchedOn("CLICOLOR_FORCE")));
  return {.smart = smart, .colour = colour};
}

void PrintNow(std::string_view text) { WriteToStdout(text); }

size_t Terminal::Width() { return StdoutColumns(); }

void Terminal::PrintStatus(std::string_view line, std::string_view suffix) {
  if (lent_) {
    held_status_ = line;
  } else if (traits_.smart) {
    const size_t width = Width();
    const size_t room = width - std::min(width, suffix.size());
    Put(Concat('\r', width > 0 ? ElideMiddle(line, room) : line, suffix, "\x1B[K"));
    line_is_open_ = shows_status_ = true;
  } else {
    // Like Ninja, this neither ends an open line nor notices that it has ended one.
    Put(Concat(line, '\n'));
  }
}

void Terminal::PrintOnNewLine(std::string_view text) {
  if (!held_status_.empty() && lent_) held_text_ += std::exchange(held_status_, {}) + '\n';
  if (line_is_open_) Put("\n");
  if (!text.empty()) Put(text);
  line_is_open_ = !text.empty() && text.back() != '\n';
  shows_status_ = false;
}

bool Terminal::TakeFloor() { return has_floor_ = TakeFloorOfStdout(); }

void Terminal::YieldFloor() {
  if (std::exchange(has_floor_, false)) YieldFloorOfStdout();
}

void Terminal::Lend() {
  EndLine();
  YieldFloor();
  lent_ = true;
}

void Terminal::TakeBack() {
  if (!lent_) return;
  lent_ = false;
  RestartSilence();
  PrintOnNewLine(std::exchange(held_text_, {}));
  if (!held_status_.empty()) PrintStatus(std::exchange(held_status_, {}));
}

void Terminal::Put(std::string_view text) {
  if (lent_) {
    held_text_ += text;
    return;
  }
  PrintNow(text);
  RestartSilence();
}

}  // namespace headroom
