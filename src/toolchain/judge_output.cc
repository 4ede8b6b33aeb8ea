#include "toolchain/judge_output.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/escape_codes.h"
#include "base/text.h"

namespace headroom {
namespace {

// A tool's last words come last, and the output may be gigabytes long.
constexpr size_t kScannedOutput = 256 << 10;

bool Mentions(std::string_view line, std::initializer_list<std::string_view> phrases) {
  return std::any_of(phrases.begin(), phrases.end(),
                     [&](std::string_view phrase) { return Contains(line, phrase); });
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

// Whether `line` is a shell's, a driver's or make's report of a child that died of this signal.
bool ReportsSignal(std::string_view line, std::string_view name, int number) {
  if (line == name || line == Concat(name, " (core dumped)")) return true;
  if (Contains(line, ": line ") && Contains(line, Concat(' ', name, ' '))) return true;
  if (Contains(line, "*** [") && Contains(line, Concat("] Error ", 128 + number))) return true;
  return Mentions(Concat(line, ' '),
                  {Concat(name, " signal terminated program"), Concat("compiler error: ", name),
                   Concat("unable to execute command: ", name), Concat("] ", name, ' '),
                   Concat("with signal ", number, ' '), Concat("due to signal ", number, ' '),
                   Concat("by signal ", number, ' '), Concat("(signal: ", number, ','),
                   Concat("[code=", 128 + number, ']')});
}

// A GCC driver's message that names the program it ran, which it does only when that has died.
bool NamesCompilerProper(std::string_view line) {
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos || Contains(line.substr(0, colon), " ")) return false;
  const std::string_view message = line.substr(colon);
  return !Contains(message, "/") && Mentions(message, {"cc1", "lto1", "f951"});
}

void ReadToolMessage(std::string_view line, OutputSigns& signs) {
  if (Mentions(line, {"No space left on device", "Disk quota exceeded", "File size limit"})) {
    signs.disk_full = true;
  } else if (ReportsSignal(line, "Killed", 9) ||
             Mentions(line, {"Signals.SIGKILL", "Subprocess killed"})) {
    signs.killed = true;
  } else if (ReportsSignal(line, "Terminated", 15)) {
    signs.terminated = true;
  } else if (ReportsSignal(line, "Segmentation fault", 11) || ReportsSignal(line, "Bus error", 7) ||
             Contains(line, "interrupted by SIGSEGV")) {
    signs.crashed = true;
  } else if (line.starts_with("MemoryError") || line.starts_with("memory allocation of ") ||
             line == "what():  std::bad_alloc" ||
             Mentions(line, {"memory exhausted", "out of memory allocating",
                             "LLVM ERROR: out of memory", "catastrophic error: out of memory",
                             "runtime: out of memory", "Cannot allocate memory",
                             "Memory allocation failure", "instance of 'std::bad_alloc'"})) {
    signs.allocation_failed = true;
  } else if (Mentions(line, {"No such file or directory", "undefined reference", ": not found",
                             "Aborted", "Illegal instruction", "time limit exceeded"})) {
    signs.plain_error = true;
  } else if (Mentions(line, {" signal terminated program", "unable to execute command"}) ||
             NamesCompilerProper(line)) {
    signs.signalled = true;
  } else {
    // sccache says "error" when its server dies, too.
    signs.plain_error |= !line.starts_with("sccache: ") &&
                         Mentions(line, {"error: ", "error[", "error   : ", "fatal   : "});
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
        message->starts_with("catastrophic error") || message->ends_with("left on device")) {
      ReadToolMessage(line, signs);
    } else {
      signs.plain_error |= message->starts_with("error") || message->starts_with("fatal error");
      signs.diagnostic |= !message->starts_with("warning") && !message->starts_with("note");
    }
  }
  return signs;
}

}  // namespace headroom
