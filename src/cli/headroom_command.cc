#include "cli/headroom_command.h"

#include <array>

#include "base/spelling.h"
#include "base/text.h"
#include "cli/doctor.h"
#include "cli/memory_options.h"
#include "cli/report_command.h"
#include "cli/run_command.h"
#include "cli/search_path.h"
#include "cli/subcommand.h"
#include "ninja/tools/simulate.h"
#include "platform/program.h"
#include "platform/stand_in.h"
#include "toolchain/command.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr int kNo = 1;          // The answer of a check.
constexpr int kNotFound = 127;  // As a shell ends.
constexpr int kOperand = 1;     // What getopt gives for one, if its letters begin with a dash.

void ReadBuildNumber(std::string_view word, std::optional<size_t>& number) {
  number = number ? 0 : ParseInteger<size_t>(word).value_or(0);
  if (number == 0U) {
    Refuse(Concat("'", word, "' is not the number of one build; the last build is 1"));
  }
}

std::vector<RecentBuild> KeptBuilds() { return BuildsOf(RecentRuns::ForThisUser().Since(0)); }

[[noreturn]] void RunReport(int argc, char** argv) {
  constexpr std::array<option, 10> kOptions = {{{"json", no_argument, nullptr, 'j'},
                                                {"markdown", no_argument, nullptr, 'm'},
                                                {"html", required_argument, nullptr, 'w'},
                                                {"profile", required_argument, nullptr, 'p'},
                                                {"recording", required_argument, nullptr, 'r'},
                                                {"compare", required_argument, nullptr, 'c'},
                                                {"max-size", required_argument, nullptr, 's'},
                                                {"max-growth", required_argument, nullptr, 'g'},
                                                {"help", no_argument, nullptr, 'h'}}};
  ReportRequest request;
  while (const int code = NextOption(argc, argv, "-:h", kOptions.data())) {
    if (code == 'j') request.json = true;
    if (code == 'm') request.markdown = true;
    if (code == 'w') request.page = optarg;
    if (code == 'p') request.profile = optarg;
    if (code == 'r') request.recording = optarg;
    if (code == 'c') request.earlier = optarg;
    if (code == 's') request.limits.size = OrRefuse(ParseBytes(optarg), "--max-size: ");
    if (code == 'g') request.limits.growth = OrRefuse(ParseGrowth(optarg), "--max-growth: ");
    if (code == kOperand) ReadBuildNumber(optarg, request.number);
  }
  const ReportAnswer answer = OrRefuse(AnswerReport(request, KeptBuilds()));
  // Stdout may go to a summary, and the log should still say why the step failed.
  for (const std::string& complaint : answer.complaints) {
    SayAside(Concat(kHeadroomName, ": error: ", complaint, '\n'));
  }
  Answer(answer.text, answer.complaints.empty() ? 0 : kNo);
}

[[noreturn]] void RunSimulation(int argc, char** argv) {
  constexpr std::array<option, 8> kOptions = {{{"cores", required_argument, nullptr, 'c'},
                                               {"memory", required_argument, nullptr, 'm'},
                                               {"disk", required_argument, nullptr, 'd'},
                                               {"recording", required_argument, nullptr, 'r'},
                                               {"json", no_argument, nullptr, 'j'},
                                               {"learned", no_argument, nullptr, 'l'},
                                               {"help", no_argument, nullptr, 'h'}}};
  SimulateFlags flags;
  std::optional<std::string> path;
  std::optional<size_t> number;
  while (const int code = NextOption(argc, argv, "-:h", kOptions.data())) {
    if (code == 'c') flags.cores = optarg;
    if (code == 'm') flags.memory = optarg;
    if (code == 'd') flags.disk = optarg;
    if (code == 'r') path = optarg;
    if (code == 'j') flags.json = true;
    if (code == 'l') flags.learned = true;
    if (code == kOperand) ReadBuildNumber(optarg, number);
  }
  if (path && number) Refuse("name a recording or the number of a build, but not both");
  const MemorySettings settings = OrRefuse(ReadMemorySettings({}));
  if (path) Answer(OrRefuse(SimulateBuild(OrRefuse(LoadRecording(*path)), {}, flags, settings)));

  const std::vector<RecentBuild> builds = KeptBuilds();
  if (const Result<> kept = CheckBuildNumber(number.value_or(1), builds); !kept.ok()) {
    Refuse(kept.error().message);
  }
  const RecentBuild& build = builds[number.value_or(1) - 1];
  const Bytes drivers = build.timeline.heading.drivers;
  Answer(OrRefuse(SimulateBuild(OrRefuse(RecordingOf(build)), drivers, flags, settings)));
}

[[noreturn]] void RunDoctor(int argc, char** argv) {
  constexpr std::array<option, 3> kOptions = {
      {{"json", no_argument, nullptr, 'j'}, {"help", no_argument, nullptr, 'h'}}};
  bool json = false;
  while (const int code = NextOption(argc, argv, "-:h", kOptions.data())) {
    if (code == kOperand) Refuse("'doctor' takes no arguments");
    json = true;
  }
  const Diagnosis diagnosis = OrRefuse(Diagnose(OrRefuse(ReadMemorySettings({}))));
  if (json) Answer(diagnosis.json, diagnosis.governed ? 0 : kNo);
  Answer(diagnosis.text);
}

// Any other first word is the launcher's compiler, if there is such a program.
void RefuseIfMistyped(std::string_view word) {
  if (Contains(word, "/") || RoleOfProgram(word) != Role::kOther || FindOnPath({word})) return;
  const SpellChecker spelling(word, {"run", "report", "simulate", "doctor", "help", "version"});
  const std::string hint = spelling.Hint(/*most_edits=*/word.size() / 3 + 1);
  Refuse(Concat("'", word, "' is neither a command of headroom nor a program on PATH",
                hint.empty() ? "; see 'headroom help'" : hint),
         kNotFound);
}

}  // namespace

void RunIfCalledHeadroom(int argc, char** argv) {
  if (argc == 0 || FileName(argv[0]) != kHeadroomName) return;
  OccupyClosedStandardStreams();
  if (argc == 1) {
    SayAside(HeadroomUsage());
    ExitAs({.code = kOwnFailure});
  }
  const std::string_view first = argv[1];
  if (first == "run") RunGuardCommand(argc - 1, argv + 1);
  if (first == "doctor") RunDoctor(argc - 1, argv + 1);
  if (first == "report") RunReport(argc - 1, argv + 1);
  if (first == "simulate") RunSimulation(argc - 1, argv + 1);
  if (first == "help" || first == "-h" || first == "--help") Answer(HeadroomUsage());
  if (first == "version" || first == "--version") AnswerVersion();
  if (first.starts_with('-')) {
    Refuse(
        "options follow 'run' or another command, as in 'headroom run --memory 6G -- make -j64'");
  }
  RefuseIfMistyped(first);
  RunLauncherCommand(argc - 1, argv + 1);
}

}  // namespace headroom
