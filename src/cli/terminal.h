#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/duration.h"

namespace headroom {

// What stdout can do, as its kind and the environment say.
struct TerminalTraits {
  bool smart = false;  // A line can be overwritten.
  bool colour = false;
};
TerminalTraits DetectTerminal();

// Writes to stdout at once. If that is broken, the text is dropped and the build goes on.
void PrintNow(std::string_view text);

// Standard output during a build: status lines that may overwrite one another, text that must
// start on a line of its own, and both held back while a console command has the screen.
class Terminal {
 public:
  explicit Terminal(TerminalTraits traits) : traits_(traits) {}

  const TerminalTraits& traits() const { return traits_; }
  bool lent() const { return lent_; }
  // Whether the cursor is at the end of a status line, which the next one will replace.
  bool shows_status() const { return shows_status_; }

  // On a smart terminal the line is cut to fit, but `suffix` never is.
  void PrintStatus(std::string_view line, std::string_view suffix = {});
  void PrintOnNewLine(std::string_view text);
  void EndLine() { PrintOnNewLine(""); }

  // To and from a console command.
  void Lend();
  void TakeBack();

  // How long it is since anything was printed, or since a console command could have.
  Seconds Silence() const { return std::chrono::steady_clock::now() - last_print_; }
  void RestartSilence() { last_print_ = std::chrono::steady_clock::now(); }

  // Of several ninjas that write to one log, only the one that has the floor says that they live.
  bool TakeFloor();
  void YieldFloor();

  // The columns there are now, or zero if unknown.
  static size_t Width();

 private:
  void Put(std::string_view text);

  TerminalTraits traits_;
  bool line_is_open_ = false;
  bool shows_status_ = false;
  bool lent_ = false;
  bool has_floor_ = false;
  std::string held_text_;
  std::string held_status_;
  std::chrono::steady_clock::time_point last_print_;
};

}  // namespace headroom
