// A command line as the tools that it runs. Only this module needs so much detail.
#pragma once

#include <string>
#include <vector>

#include "toolchain/command.h"
#include "toolchain/shell_words.h"

namespace headroom {

// Whose options a tool takes.
enum class Family : uint8_t { kOwn, kGcc, kClang, kGccOrClang, kNvcc };

// One step of a command line, past its launchers.
struct Invocation {
  CommandTraits traits;  // Of this step alone, without its parallelism.
  Family family = Family::kOwn;
  bool links = false;         // Perhaps after compiling.
  bool offloads = false;      // It has an option for jobs on the code of several GPUs.
  std::string_view lto_mode;  // What follows the last "-flto=".
  Words words;                // The tool and its arguments.
  const char* end = nullptr;  // Where one more could go.
  std::vector<std::string_view> assignments;  // The line's own that are in force, in order.
  std::string folder;                         // Where `cd` has led: empty, or ending in a slash.
};

std::string_view LanguageOfFile(std::string_view path);  // Empty unless it is a source.

// Calls `visit` for each step that is no chore. The result lacks only the parallelism.
CommandTraits ReadInvocations(std::string_view command, const Surroundings& around,
                              const std::function<void(const Invocation&)>& visit);

Parallelism ReadParallelism(std::string_view command, const Invocation& tool,
                            const Surroundings& around);

}  // namespace headroom
