#include "cli/subcommand.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "base/version.h"
#include "platform/stand_in.h"

namespace headroom {
namespace {

constexpr const char* kHeadroomUsage = R"(usage: headroom run [options] [--] COMMAND...
       headroom report [options] [NUMBER]
       headroom simulate [options] [NUMBER]
       headroom doctor [--json]
       headroom help
       headroom COMPILER ARGUMENT...

'headroom run' runs a build, such as 'make -j64', and keeps all its processes within memory.
'headroom report' shows your last build, or an earlier one, even if its folder is gone.
'headroom simulate' says how long that build would take on another machine.
'headroom doctor' says what a build would find here, and whether it would be governed.
The last form is a launcher, which runs a compiler again if the kernel kills it.

options of run (none is needed; the variable in brackets does the same):
  --memory SIZE          budget for all jobs: a size (6G), a share (80%) or 'off'
                         [NINJA_MEMORY; default=what is available]
  --memory-profile FILE  take job sizes from FILE, a profile [NINJA_MEMORY_PROFILE]
  --memory-spill DIR     where memory that does not fit is parked or spilled, or 'off'
                         [NINJA_MEMORY_SPILL; default=this folder, if on a disk]
  --wait-all             stay until all that the command started has ended, such as
                         a distcc or icecream worker that detaches
  --explain              say why each job was started, held back or parked
  --quiet                say nothing unless the build fails for lack of memory
  --version              print the version

options of report ("-" as a FILE prints it):
  --json                 print the builds as JSON
  --markdown             print the build as Markdown, for a CI job's summary
  --html FILE            write a page that draws the build
  --profile FILE         write a profile; as headroom.profile at the top of the source,
                         every build finds it
  --recording FILE       write a recording for 'headroom simulate'
  --compare FILE         name the jobs that grew since FILE, an earlier profile
  --max-size SIZE        exit with 1 if a job took more than SIZE
  --max-growth AMOUNT    with --compare, exit with 1 if a job grew by more (20%, 500M)

options of simulate:
  --cores N              the machine's cores [default=this one's]
  --memory SIZE          its memory [default=the limit here]
  --disk RATE            what its disk moves in a second, or 0 for none [default=500M]
  --recording FILE       replay a recording instead of a recent build
  --json                 print the figures of a first build as JSON
  --learned              with --json, those of the build after it

options of doctor:
  --json                 print JSON, and exit with 1 unless a build would be governed
)";

}  // namespace

std::string_view HeadroomUsage() { return kHeadroomUsage; }

void SayAside(std::string_view lines) { std::fwrite(lines.data(), 1, lines.size(), stderr); }

void Refuse(std::string_view why, int status) {
  SayAside(Concat(kHeadroomName, ": error: ", why, '\n'));
  ExitAs({.code = status});
}

void Answer(std::string_view text, int status) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  ExitAs({.code = std::fflush(stdout) == 0 ? status : kOwnFailure});
}

void AnswerVersion() { Answer(Concat(kHeadroomName, ' ', kHeadroomVersion, '\n')); }

int NextOption(int argc, char** argv, const char* letters, const option* options) {
  const int at = optind;
  const int code = getopt_long(argc, argv, letters, options, nullptr);
  if (code == 'h') Answer(kHeadroomUsage);
  if (code == ':') Refuse(Concat(argv[at], " needs a value"));
  if (code == '?') Refuse(Concat("unknown option '", argv[at], "'; see 'headroom help'"));
  return std::max(code, 0);
}

}  // namespace headroom
