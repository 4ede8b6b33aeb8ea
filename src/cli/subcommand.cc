#include "cli/subcommand.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "platform/stand_in.h"

namespace headroom {
namespace {

constexpr const char* kHeadroomUsage = R"(usage: headroom run [options] [--] COMMAND...
       headroom report [options] [NUMBER]
       headroom doctor
       headroom COMPILER ARGUMENT...

'headroom run' runs a build, such as 'make -j64', and keeps all its processes within memory.
'headroom report' shows your last build, or an earlier one, even if its folder is gone.
'headroom doctor' says what a build would find here.
The last form is a launcher, which runs a compiler again if the kernel kills it.

options of run (none is needed; the variable in brackets does the same):
  --memory SIZE          budget for all jobs: a size (6G), a share (80%) or 'off'
                         [NINJA_MEMORY; default=what is available]
  --memory-profile FILE  take job sizes from FILE, a profile [NINJA_MEMORY_PROFILE]
  --memory-spill DIR     where memory that does not fit is parked or spilled, or 'off'
                         [NINJA_MEMORY_SPILL; default=the job's folder, if on a disk]
  --explain              say why each job was started, held back or parked
  --quiet                say nothing unless the build fails for lack of memory
  --version              print the version

options of report ("-" as a FILE prints it):
  --json                 print the builds as JSON
  --html FILE            write a page that draws the build
  --profile FILE         write a profile for --memory-profile
  --recording FILE       write a recording for 'ninja -t simulate'
)";

}  // namespace

std::string_view HeadroomUsage() { return kHeadroomUsage; }

void SayAside(std::string_view lines) { std::fwrite(lines.data(), 1, lines.size(), stderr); }

void Refuse(std::string_view why) {
  SayAside(Concat(kHeadroomName, ": error: ", why, '\n'));
  ExitAs({.code = kOwnFailure});
}

void Answer(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  ExitAs({.code = std::fflush(stdout) == 0 ? 0 : kOwnFailure});
}

int NextOption(int argc, char** argv, const char* letters, const option* options) {
  const int at = optind;
  const int code = getopt_long(argc, argv, letters, options, nullptr);
  if (code == 'h') Answer(kHeadroomUsage);
  if (code == ':') Refuse(Concat(argv[at], " needs a value"));
  if (code == '?') Refuse(Concat("unknown option '", argv[at], "'; see 'headroom --help'"));
  return std::max(code, 0);
}

}  // namespace headroom
