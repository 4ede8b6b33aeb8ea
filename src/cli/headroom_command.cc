#include "cli/headroom_command.h"

#include <array>

#include "base/text.h"
#include "base/version.h"
#include "cli/doctor.h"
#include "cli/memory_options.h"
#include "cli/report_command.h"
#include "cli/run_command.h"
#include "cli/subcommand.h"
#include "platform/program.h"
#include "platform/stand_in.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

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
  if (argc == 0 || FileName(argv[0]) != kHeadroomName) return;
  OccupyClosedStandardStreams();
  if (argc == 1) {
    SayAside(HeadroomUsage());
    ExitAs({.code = kOwnFailure});
  }
  const std::string_view first = argv[1];
  if (first == "run") RunGuardCommand(argc - 1, argv + 1);
  if (first == "doctor") RunDoctor(argc - 1, argv + 1);
  if (first == "report") {
    const ReportRequest request = ReadReportLine(argc - 1, argv + 1);
    AnswerOrRefuse(AnswerReport(request, BuildsOf(RecentRuns::ForThisUser().Since(0))));
  }
  if (first == "-h" || first == "--help") Answer(HeadroomUsage());
  if (first == "--version") Answer(Concat(kHeadroomName, ' ', kHeadroomVersion, '\n'));
  if (first.starts_with('-')) {
    Refuse("options follow 'run', as in 'headroom run --memory 6G -- make -j64'");
  }
  RunLauncherCommand(argc - 1, argv + 1);
}

}  // namespace headroom
