#include "cli/run_command.h"

#include <array>

#include "base/text.h"
#include "cli/memory_display.h"
#include "cli/memory_options.h"
#include "cli/subcommand.h"
#include "guard/guard.h"
#include "guard/launcher.h"
#include "platform/program.h"
#include "platform/stand_in.h"
#include "toolchain/command.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

class GuardPrinter final : public MemoryListener {
 public:
  explicit GuardPrinter(bool quiet) : quiet_(quiet) {}

  void OnSpilling(const Spilling& job) override {
    if (!quiet_) SayAside(SpillLine(job, kHeadroomName));
  }
  void OnMemoryDecision(std::string_view text) override {
    SayAside(DecisionLine(text, kHeadroomName));
  }
  void OnMemoryWarning(std::string_view text) override {
    SayAside(Concat(kHeadroomName, ": warning: ", text, '\n'));
  }

 private:
  bool quiet_;
};

struct RunLine {
  MemoryFlags memory;
  bool quiet = false;
  Brood::Scope scope = Brood::Scope::kCommand;
  std::vector<std::string> command;
};

// `argv` begins with the word that precedes the options.
RunLine ReadRunLine(int argc, char** argv) {
  constexpr std::array<option, 9> kOptions = {{{"memory", required_argument, nullptr, 'm'},
                                               {"memory-profile", required_argument, nullptr, 'p'},
                                               {"memory-spill", required_argument, nullptr, 's'},
                                               {"wait-all", no_argument, nullptr, 'w'},
                                               {"explain", no_argument, nullptr, 'e'},
                                               {"quiet", no_argument, nullptr, 'q'},
                                               {"help", no_argument, nullptr, 'h'},
                                               {"version", no_argument, nullptr, 'v'}}};
  RunLine line;
  while (const int code = NextOption(argc, argv, "+:h", kOptions.data())) {
    if (code == 'm') line.memory.budget = optarg;
    if (code == 'p') line.memory.profile = optarg;
    if (code == 's') line.memory.spill = optarg;
    if (code == 'w') line.scope = Brood::Scope::kAll;
    if (code == 'e') line.memory.explain = true;
    if (code == 'q') line.quiet = true;
    if (code == 'v') AnswerVersion();
  }
  line.command.assign(argv + optind, argv + argc);
  return line;
}

std::string LeftRunningLine(const std::vector<std::string>& programs) {
  if (programs.empty()) return "";
  std::string names;
  for (const std::string& program : programs) names += Concat(names.empty() ? "" : ", ", program);
  return Concat(kHeadroomName, ": ", names, programs.size() == 1 ? " was" : " were",
                " left running, unguarded; with --wait-all the guard would stay\n");
}

[[noreturn]] void RunBuild(const RunLine& line) {
  if (line.command.empty()) Refuse("no command to run, as in 'headroom run -- make -j64'");
  MemorySettings settings = OrRefuse(ReadMemorySettings(line.memory));
  settings.isolate = false;  // That is for a ninja inside, whose jobs are its own children.
  GuardPrinter printer(line.quiet);
  const GuardResult result = OrRefuse(RunGuarded(line.command, line.scope, settings, printer));
  if (!line.quiet) SayAside(LeftRunningLine(result.left_running));
  SayAside(ClosingLines(result.summary, line.quiet, kHeadroomName));
  ExitAs(result.status);
}

}  // namespace

void RunGuardCommand(int argc, char** argv) { RunBuild(ReadRunLine(argc, argv)); }

void RunLauncherCommand(int argc, char** argv) {
  // A build tool would run, and seem to be guarded.
  if (ReadCommand(Concat(FileName(argv[0]), ' ', argc > 1 ? argv[1] : "")).role ==
      Role::kNestedBuild) {
    Refuse(Concat("to guard a build, write 'headroom run -- ", argv[0], " ...'"));
  }
  RunLauncher({argv[0], {argv, argv + argc}});
}

}  // namespace headroom
