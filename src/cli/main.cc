#include <optional>

#include "base/text.h"
#include "cli/command_line.h"
#include "cli/headroom_command.h"
#include "cli/signals.h"
#include "cli/status_printer.h"
#include "ninja/tools/messages.h"
#include "platform/program.h"

namespace headroom {
namespace {

// Signals cancel the build while commands run. At other times they have their usual effect.
class InteractiveBuild final : public StatusPrinter {
 public:
  explicit InteractiveBuild(const CommandLine& line)
      : StatusPrinter(line),
        builder_(line.build, *this),
        watches_memory_(line.build.memory.enabled && !line.build.dry_run) {}

  int Run(const std::vector<std::string>& targets) {
    const BuildResult result = builder_.Build(targets);
    PrintResult(result);
    return result.exit_code;
  }

  void OnRoundStarted(const BuildRound& round) override {
    signals_.emplace(builder_, /*suspends_jobs=*/watches_memory_);
    StatusPrinter::OnRoundStarted(round);
  }

  void OnRoundFinished() override {
    StatusPrinter::OnRoundFinished();
    signals_.reset();
  }

 private:
  Builder builder_;
  bool watches_memory_;
  std::optional<BuildSignals> signals_;
};

Result<> EnterDirectory(const CommandLine& line) {
  if (!line.directory) return {};
  // Editors read this line to find the files that later messages name.
  if (line.tool == nullptr && line.verbosity != Verbosity::kQuiet) {
    PrintInfo(Concat("Entering directory `", *line.directory, "'"));
  }
  const Result<> entered = ChangeDirectory(*line.directory);
  if (entered.ok()) return {};
  return Error{Concat("chdir to '", *line.directory, "' - ", entered.error().message),
               /*fatal=*/true};
}

Result<int> RunCommandLine(int argc, char** argv) {
  ASSIGN_OR_RETURN(const CommandLine line, ParseCommandLine(argc, argv));
  if (line.exit_code) return *line.exit_code;
  OccupyClosedStandardStreams();
  RETURN_IF_ERROR(EnterDirectory(line));
  if (line.tool == nullptr) return InteractiveBuild(line).Run(line.operands);
  return line.tool->run({.arguments = line.operands,
                         .manifest = line.build.manifest,
                         .dry_run = line.build.dry_run,
                         .verbose = line.verbosity == Verbosity::kVerbose,
                         .phony_cycle_is_error = line.build.phony_cycle_is_error,
                         .memory = &line.build.memory});
}

}  // namespace
}  // namespace headroom

int main(int argc, char** argv) {
  headroom::RunIfCalledHeadroom(argc, argv);
  const headroom::Result<int> status = headroom::RunCommandLine(argc, argv);
  if (status.ok()) return *status;
  headroom::PrintError(status.error());
  return 1;
}
