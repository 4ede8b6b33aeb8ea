#include "cli/command_line.h"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/spelling.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/memory_options.h"
#include "ninja/tools/messages.h"

namespace headroom {
namespace {

// Up to the memory options this is Ninja's own interface, to the byte.
void PrintUsage() {
  const std::string usage = Concat(R"(usage: ninja [options] [targets...]

if targets are unspecified, builds the 'default' target (see manual).

options:
  --version      print ninja version (")",
                                   kNinjaVersion, R"(")
  -v, --verbose  show all command lines while building
  --quiet        don't show progress status, just command output

  -C DIR   change to DIR before doing anything else
  -f FILE  specify input build file [default=build.ninja]

  -j N     run N jobs in parallel (0 means infinity) [default=)",
                                   DefaultJobs(), R"( on this system]
  -k N     keep going until N jobs fail (0 means infinity) [default=1]
  -l N     do not start new jobs if the load average is greater than N
  -n       dry run (don't run commands but act like they succeeded)

  -d MODE  enable debugging (use '-d list' to list modes)
  -t TOOL  run a subtool (use '-t list' to list subtools)
    terminates toplevel options; further flags are passed to the tool
  -w FLAG  adjust warnings (use '-w list' to list warnings)

  --status FORMAT  lay out the status line, e.g. '[$finished/$total] $description'

memory options (none is needed; each can be set by the variable in brackets):
  --memory SIZE            budget for all jobs: a size (6G), a share (80%) or 'off'
                           [NINJA_MEMORY; default=what is available]
  --pool-memory POOL=SIZE  budget for one pool's jobs; separate several with commas
                           [NINJA_POOL_MEMORY]
  --memory-profile FILE    take job sizes from FILE, made by '-t memory --export'
                           [NINJA_MEMORY_PROFILE]
  --memory-isolate         enforce the budget with a cgroup [NINJA_MEMORY_ISOLATE]
  --memory-spill DIR       where memory that does not fit is parked or spilled,
                           or 'off' [NINJA_MEMORY_SPILL]
)");
  fputs(usage.c_str(), stderr);
}

constexpr std::string_view kDebugModes = R"(debugging modes:
  stats        print operation counts/timing info
  explain      explain what caused a command to execute
  keepdepfile  don't delete depfiles after they're read by ninja
  keeprsp      don't delete @response files on success
  memory       explain why each job was started, held back or parked
multiple modes can be enabled via -d FOO -d BAR
)";

constexpr std::string_view kWarningFlags = R"(warning flags:
  phonycycle={err,warn}  phony build statement references itself
)";

// What getopt_long returns for things that have no letter.
enum OptionCode : int {
  kOperandCode = 1,
  kVersionCode = 256,
  kQuietCode,
  kStatusCode,
  kMemoryCode,
  kPoolMemoryCode,
  kMemoryProfileCode,
  kMemoryIsolateCode,
  kMemorySpillCode,
};

// No new name may begin with h, q or v, or abbreviations that Ninja accepts would be ambiguous.
constexpr std::array<option, 11> kLongOptions = {{
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, kVersionCode},
    {"verbose", no_argument, nullptr, 'v'},
    {"quiet", no_argument, nullptr, kQuietCode},
    {"status", required_argument, nullptr, kStatusCode},
    {"memory", required_argument, nullptr, kMemoryCode},
    {"pool-memory", required_argument, nullptr, kPoolMemoryCode},
    {"memory-profile", required_argument, nullptr, kMemoryProfileCode},
    {"memory-isolate", optional_argument, nullptr, kMemoryIsolateCode},
    {"memory-spill", required_argument, nullptr, kMemorySpillCode},
    {},
}};

// As lenient as Ninja: leading spaces and a sign are fine, and so is nothing at all, for zero.
std::optional<int> ParseCount(const char* text) {
  char* end = nullptr;
  const int64_t count = strtoll(text, &end, 10);
  if (*end != '\0') return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(count, -1, INT_MAX));
}

Result<> SetLimit(int letter, const char* value, BuildOptions& build) {
  if (letter == 'j') {
    build.jobs = ParseCount(value);
    if (build.jobs.value_or(-1) < 0) return Error{"invalid -j parameter", /*fatal=*/true};
  } else if (letter == 'k') {
    const std::optional<int> count = ParseCount(value);
    if (!count) return Error{"-k parameter not numeric; did you mean -k 0?", /*fatal=*/true};
    build.failures_allowed = std::max(*count, 0);
  } else {
    char* end = nullptr;
    build.max_load = strtod(value, &end);
    if (end == value) return Error{"-l parameter not numeric: did you mean -l 0.0?", true};
  }
  return {};
}

class OptionReader {
 public:
  Result<CommandLine> Read(int argc, char** argv) {
    // Operands are taken in order, since C libraries differ in how they would move them.
    const std::string letters =
        Concat(getenv("POSIXLY_CORRECT") != nullptr ? '+' : '-', "C:d:f:hj:k:l:nt:vw:");
    optind = 0;
    while (!line_.exit_code && line_.tool == nullptr) {
      const int code = getopt_long(argc, argv, letters.c_str(), kLongOptions.data(), nullptr);
      if (code == -1) break;
      RETURN_IF_ERROR(Apply(code, optarg));
    }
    if (line_.exit_code) return line_;

    line_.operands.insert(line_.operands.end(), argv + std::min(optind, argc), argv + argc);
    if (const char* makeflags = getenv("MAKEFLAGS")) line_.build.makeflags = makeflags;
    ASSIGN_OR_RETURN(line_.build.memory, ReadMemorySettings(memory_));
    return std::move(line_);
  }

 private:
  Result<> Apply(int code, const char* value) {
    switch (code) {
      case kOperandCode:
        line_.operands.emplace_back(value);
        break;
      case 'C':
        line_.directory = value;
        break;
      case 'f':
        line_.build.manifest = value;
        break;
      case 'j':
      case 'k':
      case 'l':
        return SetLimit(code, value, line_.build);
      case 'n':
        line_.build.dry_run = true;
        break;
      case 'v':
        line_.verbosity = Verbosity::kVerbose;
        break;
      case kQuietCode:
        line_.verbosity = Verbosity::kQuiet;
        break;
      case 'd':
        return EnableDebugMode(value);
      case 'w':
        return SetWarning(value);
      case 't':
        return ChooseTool(value);
      case kStatusCode: {
        ASSIGN_OR_RETURN(line_.status, StatusFormat::ParseLine(value));
        break;
      }
      case kMemoryCode:
        memory_.budget = value;
        break;
      case kPoolMemoryCode:
        memory_.pools = Concat(memory_.pools.value_or(""), ',', value);
        break;
      case kMemoryProfileCode:
        memory_.profile = value;
        break;
      case kMemoryIsolateCode:
        memory_.isolate = value != nullptr ? value : "on";
        break;
      case kMemorySpillCode:
        memory_.spill = value;
        break;
      case kVersionCode:
        Print(Concat(FullVersion(), '\n'));
        line_.exit_code = 0;
        break;
      default:
        PrintUsage();
        line_.exit_code = 1;
    }
    return {};
  }

  Result<> EnableDebugMode(std::string_view mode) {
    bool ignored = false;
    const std::array<std::pair<std::string_view, bool*>, 6> modes = {{
        {"stats", &line_.build.statistics},
        {"explain", &line_.build.explain},
        {"keepdepfile", &line_.build.keep_depfiles},
        {"keeprsp", &line_.build.keep_rspfiles},
        {"nostatcache", &ignored},
        {"memory", &memory_.explain},
    }};
    if (mode == "list") return List(kDebugModes);
    SpellChecker spelling(mode);
    for (const auto& [name, enabled] : modes) {
      if (name == mode) {
        *enabled = true;
        return {};
      }
      spelling.Consider(name);
    }
    return Error{Concat("unknown debug setting '", mode, "'", spelling.Hint())};
  }

  Result<> SetWarning(std::string_view flag) {
    if (flag == "list") return List(kWarningFlags);
    std::string_view level = flag;
    const std::string_view name = TakeUntil(level, '=');
    const bool has_level = level == "err" || level == "warn";
    if (has_level && name == "phonycycle") {
      line_.build.phony_cycle_is_error = level == "err";
    } else if (has_level && (name == "dupbuild" || name == "depfilemulti")) {
      PrintWarning(Concat("deprecated warning '", name, "'"));
    } else {
      const SpellChecker spelling(flag, {"phonycycle=err", "phonycycle=warn"});
      return Error{Concat("unknown warning flag '", flag, "'", spelling.Hint())};
    }
    return {};
  }

  Result<> ChooseTool(std::string_view name) {
    ASSIGN_OR_RETURN(line_.tool, FindTool(name));
    line_.operands.clear();
    if (name != "list") return {};
    const MemorySettings defaults;
    ASSIGN_OR_RETURN(line_.exit_code, line_.tool->run({.memory = &defaults}));
    return {};
  }

  Result<> List(std::string_view choices) {
    Print(choices);
    line_.exit_code = 1;
    return {};
  }

  CommandLine line_;
  MemoryFlags memory_;
};

}  // namespace

Result<CommandLine> ParseCommandLine(int argc, char** argv) {
  return OptionReader().Read(argc, argv);
}

}  // namespace headroom
