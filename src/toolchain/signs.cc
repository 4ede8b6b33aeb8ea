// Output is read line by line. Diagnostics about source, and the source that they quote, are set
// aside, since they can say anything. Each other line is compared with tables of what tools really
// print. A pattern must match the whole line, because tests and scripts use the same words loosely.
#include "toolchain/signs.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/escape_codes.h"
#include "base/text.h"
#include "toolchain/command.h"

namespace headroom {
namespace {

using Sign = bool OutputSigns::*;

struct Signal {
  std::string_view name;
  int number;
  Sign sign;
};

constexpr Signal kSignals[] = {
    {"Killed", 9, &OutputSigns::killed},
    {"Terminated", 15, &OutputSigns::terminated},
    {"Segmentation fault", 11, &OutputSigns::crashed},
    {"Bus error", 7, &OutputSigns::bus_error},
};

// In a pattern, "%" is any text, and "@" any without a space. "<name>", "<number>" and "<status>"
// are those of each signal above, and such a row has that signal's sign. The first to match counts.
struct Message {
  std::string_view pattern;
  Sign sign = nullptr;
};

constexpr Message kMessages[] = {
    {"%No space left on device%", &OutputSigns::disk_full},
    {"%Disk quota exceeded%", &OutputSigns::disk_full},
    {"%File size limit%", &OutputSigns::disk_full},

    {"<name>"},  // dash
    {"<name> (core dumped)"},
    {"%: line @:% <name>  %"},  // bash
    {"%: line @:% <name> (core dumped)%"},
    {"@: *** [%] <name>%"},  // make
    {"@: *** [%] Error <status>"},
    {"FAILED: [code=<status>]%"},               // ninja
    {"@: %<name> signal terminated program%"},  // GCC
    {"%internal compiler error: <name>%"},
    {"collect2: % signal <number> [%"},
    {"@: error: unable to execute command: <name>%"},  // Clang
    {"nvcc error%died due to signal <number>"},
    {"nvcc error%died due to signal <number> %"},
    {"nv@ TERMINATED by signal <number>"},  // nvc++, nvfortran
    {"sccache: % by signal <number>"},
    {"xargs: % by signal <number>"},
    {"Command terminated by signal <number>"},  // time
    {"%(signal: <number>, SIG%"},               // cargo, rustc
    {"%rustc interrupted by SIGSEGV%", &OutputSigns::crashed},
    {"% died with <Signals.SIGKILL%", &OutputSigns::killed},         // Python
    {"% failed (received SIGKILL%", &OutputSigns::killed},           // Emscripten
    {"%Subprocess killed%", &OutputSigns::killed},                   // CMake
    {"@: error #%terminated by kill signal", &OutputSigns::killed},  // Intel

    {"MemoryError%", &OutputSigns::allocation_failed},
    {"memory allocation of @ bytes failed%", &OutputSigns::allocation_failed},
    {"what():  std::bad_alloc", &OutputSigns::allocation_failed},
    {"%instance of 'std::bad_alloc'%", &OutputSigns::allocation_failed},
    {"%memory exhausted%", &OutputSigns::allocation_failed},
    {"%out of memory allocating%", &OutputSigns::allocation_failed},
    {"%LLVM ERROR: out of memory%", &OutputSigns::allocation_failed},
    {"%catastrophic error: out of memory%", &OutputSigns::allocation_failed},
    {"%runtime: out of memory%", &OutputSigns::allocation_failed},
    {"%Cannot allocate memory%", &OutputSigns::allocation_failed},
    {"%Memory allocation failure%", &OutputSigns::allocation_failed},

    {"%: Cannot fork", &OutputSigns::cannot_fork},                            // dash
    {"%fork%esource temporarily unavailable%", &OutputSigns::cannot_fork},    // Shells, GCC
    {"%spawn%Resource temporarily unavailable%", &OutputSigns::cannot_fork},  // Clang, rustc
    {"%hread%Resource temporarily unavailable%", &OutputSigns::cannot_fork},  // LLVM, OpenMP
    {"@make@: %: Resource temporarily unavailable%", &OutputSigns::cannot_fork},
    {"what():  Resource temporarily unavailable", &OutputSigns::cannot_fork},  // std::thread
    {"BlockingIOError: [Errno 11] Resource temporarily unavailable", &OutputSigns::cannot_fork},
    {"RuntimeError: can't start new thread", &OutputSigns::cannot_fork},
    {"runtime: failed to create new OS thread%", &OutputSigns::cannot_fork},  // Go
    {"%OutOfMemoryError: unable to create %native thread%", &OutputSigns::cannot_fork},

    {"%No such file or directory%", &OutputSigns::plain_error},
    {"%undefined reference%", &OutputSigns::plain_error},
    {"%: not found%", &OutputSigns::plain_error},
    {"%Aborted%", &OutputSigns::plain_error},
    {"%Illegal instruction%", &OutputSigns::plain_error},
    {"%time limit exceeded%", &OutputSigns::plain_error},

    {"@: % signal terminated program%", &OutputSigns::signalled},
    {"@: error: unable to execute command%", &OutputSigns::signalled},
};

// A tool's last words come last, and the output may be gigabytes long.
constexpr size_t kScannedOutput = 256 << 10;

const std::vector<std::pair<std::string, Sign>>& SpelledOutMessages() {
  static const auto messages = [] {
    std::vector<std::pair<std::string, Sign>> all;
    for (const auto& [pattern, sign] : kMessages) {
      if (sign != nullptr) {
        all.emplace_back(pattern, sign);
        continue;
      }
      std::string_view tail = pattern;
      const std::string_view head = TakeUntil(tail, '<');
      const std::string_view blank = TakeUntil(tail, '>');
      for (const Signal& signal : kSignals) {
        const std::string number = Concat(signal.number + (blank == "status" ? 128 : 0));
        all.emplace_back(Concat(head, blank == "name" ? signal.name : number, tail), signal.sign);
      }
    }
    return all;
  }();
  return messages;
}

// Each piece is taken at its first place, and the last at the end, so the time is linear.
bool MatchesMessage(std::string_view line, std::string_view pattern) {
  for (char wildcard = 0;; wildcard = pattern[0], pattern.remove_prefix(1)) {
    const std::string_view piece = pattern.substr(0, pattern.find_first_of("%@"));
    pattern.remove_prefix(piece.size());
    const size_t at = pattern.empty() ? line.rfind(piece) : line.find(piece);
    if (at == std::string_view::npos || (wildcard == 0 && at > 0)) return false;
    if (wildcard == '@' && Contains(line.substr(0, at), " ")) return false;
    line.remove_prefix(at + piece.size());
    if (pattern.empty()) return line.empty();
  }
}

// What follows the place in "a.cc:3:14: error: ..." or "a.cu(3): error: ...".
std::optional<std::string_view> AfterSourceLocation(std::string_view line) {
  const size_t end = line.find(": ");
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view place = line.substr(0, end);
  if (place.ends_with(')')) place.remove_suffix(1);
  const size_t mark = place.find_last_not_of("0123456789");
  const bool numbered = mark != std::string_view::npos && mark + 1 < place.size() &&
                        (place[mark] == ':' || place[mark] == '(');
  return numbered ? std::optional(line.substr(end + 2)) : std::nullopt;
}

// "   12 | puts("Killed");", as GCC, newer Clang and rustc quote source.
bool IsNumberedSource(std::string_view line) {
  const size_t bar = line.find_first_not_of(" 0123456789+");
  return bar != std::string_view::npos && line[bar] == '|';
}

// Older Clang and nvcc quote source bare, and point at it on the next line.
bool IsCaretLine(std::string_view line) {
  return Contains(line, "^") && line.find_first_not_of(" \t^~\r") == std::string_view::npos;
}

// A GCC driver's message, in any language, that names the program it ran. It does so only when that
// has died.
bool NamesCompilerProper(std::string_view line) {
  const std::string_view speaker = TakeUntil(line, ':');
  return RoleOfProgram(speaker) == Role::kCompile && !Contains(line, "/") &&
         (Contains(line, "cc1") || Contains(line, "lto1") || Contains(line, "f951"));
}

void ReadToolMessage(std::string_view line, OutputSigns& signs) {
  for (const auto& [pattern, sign] : SpelledOutMessages()) {
    if (MatchesMessage(line, pattern)) {
      signs.*sign = true;
      return;
    }
  }
  if (NamesCompilerProper(line)) {
    signs.signalled = true;
  } else if (!line.starts_with("sccache: ")) {  // It says "error" when its server dies, too.
    for (const char* const word : {"error: ", "error[", "error   : ", "fatal   : "}) {
      signs.plain_error |= Contains(line, word);
    }
  }
}

}  // namespace

OutputSigns ReadSigns(std::string_view output) {
  const std::string text =
      StripEscapeCodes(output.substr(output.size() - std::min(output.size(), kScannedOutput)));
  OutputSigns signs;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = Trim(TakeUntil(rest, '\n'));
    if (IsNumberedSource(line) || IsCaretLine(rest.substr(0, rest.find('\n')))) continue;
    const std::optional<std::string_view> message = AfterSourceLocation(line);
    if (!message || message->starts_with("internal compiler error") ||
        message->starts_with("catastrophic error") || message->ends_with("left on device") ||
        message->starts_with("fork failed")) {
      ReadToolMessage(line, signs);
    } else {
      signs.plain_error |= message->starts_with("error") || message->starts_with("fatal error");
      signs.diagnostic |= !message->starts_with("warning") && !message->starts_with("note");
    }
  }
  return signs;
}

}  // namespace headroom
