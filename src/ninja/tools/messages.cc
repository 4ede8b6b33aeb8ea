#include "ninja/tools/messages.h"

#include <cstdio>
#include <string>

#include "base/text.h"

namespace headroom {
namespace {

void PrintDiagnostic(std::string_view severity, std::string_view message) {
  const std::string line = Concat("ninja: ", severity, ": ", message, '\n');
  std::fflush(stdout);  // Keeps the order where both streams go to one place.
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void Print(std::string_view text) {
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
}

void PrintWarning(std::string_view message) { PrintDiagnostic("warning", message); }

void PrintError(const Error& error) {
  PrintDiagnostic(error.fatal ? "fatal" : "error", error.message);
}

}  // namespace headroom
