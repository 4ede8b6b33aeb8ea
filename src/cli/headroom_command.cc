#include "cli/headroom_command.h"

#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/text.h"
#include "base/version.h"
#include "base/wording.h"
#include "cli/doctor.h"
#include "cli/memory_display.h"
#include "cli/memory_options.h"
#include "cli/report_command.h"
#include "guard/guard.h"
#include "guard/shim.h"
#include "platform/program.h"
#include "preload/hook.h"
#include "toolchain/command.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr std::string_view kHeadroomName = "headroom";
// As for env and timeout: it is not a status that a build tool ends with.
constexpr int kOwnFailure = 125;

constexpr const char* kHeadroomUsage = R"(usage: headroom run [options] [--] COMMAND...
       headroom report [options] [NUMBER]
       headroom doctor
       headroom COMPILER ARGUMENT...

'headroom run' runs a build, such as 'make -j64', and keeps its compilers within memory.
'headroom report' shows your last build, or an earlier one, even if its folder is gone.
'headroom doctor' says what a build would find here.
The last form is a launcher, for a compiler that 'headroom run' reports as missed.

options of run (none is needed; the variable in brackets does the same):
  --memory SIZE          budget for all jobs: a size (6G), a share (80%) or 'off'
                         [NINJA_MEMORY; default=what is available]
  --memory-profile FILE  take job sizes from FILE, a profile [NINJA_MEMORY_PROFILE]
  --memory-spill DIR     where a job larger than the memory keeps the excess, or 'off'
                         [NINJA_MEMORY_SPILL; default=the job's folder, if on a disk]
  --explain              say why each job was started, held back or evicted
  --quiet                say nothing unless a job cannot fit
  --version              print the version

options of report ("-" as a FILE prints it):
  --json                 print the builds as JSON
  --html FILE            write a page that draws the build
  --profile FILE         write a profile for --memory-profile
  --recording FILE       write a recording for 'ninja -t simulate'
)";

void SayAside(std::string_view lines) { std::fwrite(lines.data(), 1, lines.size(), stderr); }

[[noreturn]] void Refuse(std::string_view why) {
  SayAside(Concat(kHeadroomName, ": error: ", why, '\n'));
  ExitAs({.code = kOwnFailure});
}

[[noreturn]] void Answer(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  ExitAs({.code = std::fflush(stdout) == 0 ? 0 : kOwnFailure});
}

class GuardPrinter final : public MemoryListener {
 public:
  explicit GuardPrinter(bool quiet) : quiet_(quiet) {}

  void OnRetried(const Setback& setback) override {
    if (!quiet_) SayAside(RetryLine(setback, kHeadroomName));
  }
  void OnSpilling(const Spilling& job) override {
    if (!quiet_) SayAside(SpillLine(job, kHeadroomName));
  }
  void OnMemoryDecision(std::string_view text) override {
    SayAside(DecisionLine(text, kHeadroomName));
  }
  void OnMemoryWarning(std::string_view text) override {
    SayAside(Concat(kHeadroomName, ": warning: ", text, '\n'));
  }

  void Close(GuardResult result) const {
    result.summary.mattered |= result.missed_and_paused > 0;
    if (result.summary.mattered && result.missed > 0 && !quiet_) {
      SayAside(Concat(kHeadroomName, ": the hook missed ", Counted(result.missed, "job"),
                      ", such as ", result.first_missed,
                      ", which could only be counted and paused (", result.missed_and_paused,
                      " were); see the launcher in 'man headroom'\n"));
    }
    SayAside(ClosingLines(result.summary, quiet_, kHeadroomName));
  }

 private:
  bool quiet_;
};

// Zero after the last. It deals with --help and with mistakes.
int NextOption(int argc, char** argv, const char* letters, const option* options) {
  const int at = optind;
  const int code = getopt_long(argc, argv, letters, options, nullptr);
  if (code == 'h') Answer(kHeadroomUsage);
  if (code == ':') Refuse(Concat(argv[at], " needs a value"));
  if (code == '?') Refuse(Concat("unknown option '", argv[at], "'; see 'headroom --help'"));
  return std::max(code, 0);
}

struct RunLine {
  MemoryFlags memory;
  bool quiet = false;
  std::vector<std::string> command;
};

// `argv` begins with the word that precedes the options.
RunLine ReadRunLine(int argc, char** argv) {
  constexpr std::array<option, 8> kOptions = {{{"memory", required_argument, nullptr, 'm'},
                                               {"memory-profile", required_argument, nullptr, 'p'},
                                               {"memory-spill", required_argument, nullptr, 's'},
                                               {"explain", no_argument, nullptr, 'e'},
                                               {"quiet", no_argument, nullptr, 'q'},
                                               {"help", no_argument, nullptr, 'h'},
                                               {"version", no_argument, nullptr, 'v'}}};
  RunLine line;
  while (const int code = NextOption(argc, argv, "+:h", kOptions.data())) {
    if (code == 'm') line.memory.budget = optarg;
    if (code == 'p') line.memory.profile = optarg;
    if (code == 's') line.memory.spill = optarg;
    if (code == 'e') line.memory.explain = true;
    if (code == 'q') line.quiet = true;
    if (code == 'v') Answer(Concat(kHeadroomName, ' ', kHeadroomVersion, '\n'));
  }
  line.command.assign(argv + optind, argv + argc);
  return line;
}

[[noreturn]] void RunBuild(const RunLine& line) {
  if (line.command.empty()) Refuse("no command to run, as in 'headroom run -- make -j64'");
  Result<MemorySettings> settings = ReadMemorySettings(line.memory);
  if (!settings.ok()) Refuse(settings.error().message);
  if (!settings->enabled) Become({line.command.front(), line.command, {"NINJA_MEMORY=off"}});
  settings->isolate = false;  // That is for a ninja inside, whose jobs are its own children.
  GuardPrinter printer(line.quiet);
  const Result<GuardResult> result = RunGuarded(line.command, *settings, printer);
  if (!result.ok()) Refuse(result.error().message);
  printer.Close(*result);
  ExitAs(result->status);
}

ReportRequest ReadReportLine(int argc, char** argv) {
  constexpr std::array<option, 6> kOptions = {{{"json", no_argument, nullptr, 'j'},
                                               {"html", required_argument, nullptr, 'w'},
                                               {"profile", required_argument, nullptr, 'p'},
                                               {"recording", required_argument, nullptr, 'r'},
                                               {"help", no_argument, nullptr, 'h'}}};
  ReportRequest request;
  // The leading dash has it return each operand in its turn, with the code 1.
  while (const int code = NextOption(argc, argv, "-:h", kOptions.data())) {
    if (code == 'j') request.json = true;
    if (code == 'w') request.page = optarg;
    if (code == 'p') request.profile = optarg;
    if (code == 'r') request.recording = optarg;
    if (code != 1) continue;
    request.number = request.number ? 0 : ParseInteger<size_t>(optarg).value_or(0);
    if (request.number == 0U) {
      Refuse(Concat("'", optarg, "' is not the number of one build; the last build is 1"));
    }
  }
  return request;
}

[[noreturn]] void AnswerOrRefuse(const Result<std::string>& text) {
  if (!text.ok()) Refuse(text.error().message);
  Answer(*text);
}

[[noreturn]] void RunDoctor(int argc, char** argv) {
  constexpr std::array<option, 2> kOptions = {{{"help", no_argument, nullptr, 'h'}}};
  if (NextOption(argc, argv, "-:h", kOptions.data()) != 0) Refuse("'doctor' takes no arguments");
  const Result<MemorySettings> settings = ReadMemorySettings({});
  AnswerOrRefuse(settings.ok() ? DescribeSurroundings(*settings) : settings.error());
}

}  // namespace

void RunIfCalledHeadroom(int argc, char** argv) {
  const std::string_view name = FileName(argc > 0 ? argv[0] : "");
  if (name != kHeadroomName && (name != kShimName || argc < 3)) return;
  OccupyClosedStandardStreams();
  if (name == kShimName) RunShim({argv[1], {argv + 2, argv + argc}});
  if (argc == 1) {
    SayAside(kHeadroomUsage);
    ExitAs({.code = kOwnFailure});
  }
  const std::string_view first = argv[1];
  if (first == "run") RunBuild(ReadRunLine(argc - 1, argv + 1));
  if (first == "doctor") RunDoctor(argc - 1, argv + 1);
  if (first == "report") {
    const ReportRequest request = ReadReportLine(argc - 1, argv + 1);
    AnswerOrRefuse(AnswerReport(request, BuildsOf(RecentRuns::ForThisUser().Since(0))));
  }
  if (first.starts_with('-')) {
    ReadRunLine(argc, argv);
    Refuse("options follow 'run', as in 'headroom run --memory 6G -- make -j64'");
  }
  // It would run, and seem to be guarded.
  if (ReadCommand(Concat(FileName(first), ' ', argc > 2 ? argv[2] : "")).role ==
      Role::kNestedBuild) {
    Refuse(Concat("to guard a build, write 'headroom run -- ", first, " ...'"));
  }
  RunLauncher({argv[1], {argv + 1, argv + argc}});
}

}  // namespace headroom
