// probe THREADS COMMAND: runs the command as narrowed to that many threads, and prints what is left
// of its output. THREADS "0" prints what is known of the command instead.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

#include "toolchain/narrowing.h"

namespace {

constexpr int kNotNarrowed = 99;

std::string Variable(std::string_view name) {
  const char* const value = std::getenv(std::string(name).c_str());
  return value != nullptr ? value : "";
}

std::string Contents(std::string_view path) {
  std::ostringstream text;
  text << std::ifstream(std::string(path)).rdbuf();
  return text.str();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const headroom::Surroundings around{Variable, Contents};
  const int threads = std::stoi(argv[1]);
  if (threads == 0) {
    const headroom::CommandTraits traits = headroom::ReadCommand(argv[2], around);
    std::cout << traits.kind << ',' << traits.Threads(8) << ',' << traits.is_restartable();
    return 0;
  }
  auto narrowing = headroom::Narrow(argv[2], around, threads, !Variable("SAW_NVCC").empty());
  if (!narrowing) return kNotNarrowed;
  for (std::string& variable : narrowing->variables) ::putenv(variable.data());
  const int status = std::system(("exec >probe.log 2>&1; " + narrowing->command).c_str());
  std::string output = Contents("probe.log");
  headroom::DropNarrowingWarnings(output);
  std::cout << output;
  return status != 0 ? 1 : 0;
}
