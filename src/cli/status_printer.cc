#include "cli/status_printer.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/escape_codes.h"
#include "base/text.h"
#include "ninja/tools/messages.h"
#include "platform/program.h"
#include "reports/recent_builds.h"

namespace headroom {
namespace {

TerminalTraits TraitsFor(Verbosity verbosity) {
  TerminalTraits traits = DetectTerminal();
  traits.smart &= verbosity == Verbosity::kNormal;
  return traits;
}

Result<StatusFormat> FormatFor(const CommandLine& line) {
  if (line.status) return *line.status;
  const char* prefix = getenv("NINJA_STATUS");
  return StatusFormat::ParsePrefix(prefix != nullptr ? prefix : "[%f/%t] ");
}

std::string Column(std::string_view text, size_t width) {
  return Concat(text, std::string(width - std::min(width, text.size()), ' '), '\t');
}

}  // namespace

void PrintInfo(std::string_view text) { PrintNow(Concat("ninja: ", text, '\n')); }

StatusPrinter::StatusPrinter(const CommandLine& line)
    : verbosity_(line.verbosity), terminal_(TraitsFor(verbosity_)), format_(FormatFor(line)) {}

void StatusPrinter::OnMessage(Severity severity, std::string_view text) {
  if (severity == Severity::kError) {
    PrintError({std::string(text)});
  } else if (severity == Severity::kWarning) {
    if (terminal_.shows_status()) terminal_.EndLine();
    PrintWarning(text);
  } else if (verbosity_ != Verbosity::kQuiet) {
    PrintInfo(text);
  }
}

void StatusPrinter::OnRoundStarted(const BuildRound& round) {
  recent_rate_ = RecentRate(round.max_jobs);
  terminal_.RestartSilence();
}

void StatusPrinter::OnRoundFinished() {
  terminal_.TakeBack();
  terminal_.EndLine();
  terminal_.YieldFloor();
}

void StatusPrinter::OnJobStarted(const JobInfo& job, const BuildProgress& progress) {
  if (job.console && terminal_.lent()) return;  // Its first attempt could not be spawned.
  if (job.console || terminal_.traits().smart) {
    PrintStatus(job, progress, progress.started - progress.finished);
  }
  if (job.console) terminal_.Lend();
}

void StatusPrinter::OnJobFinished(const JobInfo& job, const JobResult& result,
                                  const BuildProgress& progress) {
  if (job.console) {
    terminal_.TakeBack();
  } else {
    PrintStatus(job, progress, progress.started - progress.finished + 1);
  }
  if (result.code != 0) PrintFailure(job, result.code);
  if (result.output.empty()) return;
  if (terminal_.traits().colour || !Contains(result.output, "\x1B")) {
    terminal_.PrintOnNewLine(result.output);
  } else {
    terminal_.PrintOnNewLine(StripEscapeCodes(result.output));
  }
}

void StatusPrinter::PrintStatus(const JobInfo& job, const BuildProgress& progress, int running) {
  for (const std::string& reason : job.reasons) {
    PrintAside(Concat("ninja explain: ", reason, '\n'));
  }
  if (verbosity_ == Verbosity::kQuiet) return;
  if (!format_.ok()) {
    // Ninja finds out only now, and ends at once. The journal covers the jobs that die with us.
    PrintError(format_.error());
    exit(1);
  }
  const bool show_command = verbosity_ == Verbosity::kVerbose || job.description.empty();
  description_ = show_command ? job.command : job.description;
  progress_ = progress;
  running_ = running;
  recent_rate_.Observe(progress);
  DrawStatus();
}

void StatusPrinter::DrawStatus() {
  const std::string line =
      format_->Expand({progress_, running_, recent_rate_, memory_, description_});
  const bool has_suffix = terminal_.traits().smart && !format_->ShowsMemory();
  terminal_.PrintStatus(line, has_suffix ? memory_.StatusSuffix(Terminal::Width()) : "");
}

void StatusPrinter::PrintFailure(const JobInfo& job, int code) {
  std::string block = Concat("FAILED: [code=", code, "] ");
  if (terminal_.traits().colour) block = Concat("\x1B[31m", block, "\x1B[0m");
  for (const std::string_view output : job.outputs) block += Concat(output, ' ');
  terminal_.PrintOnNewLine(Concat(block, '\n', job.command, '\n'));
}

void StatusPrinter::PrintAside(std::string_view lines) {
  terminal_.EndLine();
  fwrite(lines.data(), 1, lines.size(), stderr);
}

void StatusPrinter::OnStatistics(const BuildStatistics& statistics) {
  size_t width = 0;
  for (const auto& phase : statistics.phases) width = std::max(width, phase.name.size());
  statistics_ = Concat(Column("metric", width), "count \tavg (us) \ttotal (ms)\n");
  for (const auto& [name, count, seconds] : statistics.phases) {
    statistics_ +=
        Concat(Column(name, width), Column(Concat(count), 6),
               Column(Fixed(seconds * 1e6 / count, 1), 8), Fixed(seconds * 1e3, 1), '\n');
  }
  const double load = static_cast<double>(statistics.paths) /
                      static_cast<double>(std::max<size_t>(statistics.path_slots, 1));
  statistics_ += Concat("\npath->node hash load ", Fixed(load, 2), " (", statistics.paths,
                        " entries / ", statistics.path_slots, " buckets)\n");
}

void StatusPrinter::OnMemoryStatus(const MemoryStatus& status) {
  const bool changed = memory_.Update(status);
  if (terminal_.lent() || verbosity_ == Verbosity::kQuiet) return;
  if (terminal_.traits().smart) {
    if (!changed) return;
    if (!terminal_.shows_status()) terminal_.EndLine();
    if (!description_.empty()) return DrawStatus();
    return terminal_.PrintStatus("ninja: waiting for memory",
                                 memory_.StatusSuffix(Terminal::Width()));
  }
  const std::string heartbeat = MemoryDisplay::Heartbeat(status, terminal_.Silence());
  if (!heartbeat.empty() && terminal_.TakeFloor()) terminal_.PrintOnNewLine(heartbeat);
}

void StatusPrinter::OnRetried(const Setback& setback) {
  terminal_.PrintOnNewLine(RetryLine(setback));
}

void StatusPrinter::OnSpilling(const Spilling& job) { terminal_.PrintOnNewLine(SpillLine(job)); }

void StatusPrinter::OnMemoryDecision(std::string_view text) { PrintAside(DecisionLine(text)); }

void StatusPrinter::OnMemoryWarning(std::string_view text) { OnMessage(Severity::kWarning, text); }

void StatusPrinter::OnMemorySummary(const MemorySummary& summary) {
  // `headroom run` sums up all the ninjas below it.
  const bool is_guarded = !OwnVariable(kBuildVariable).empty();
  memory_summary_ = ClosingLines(summary, verbosity_ == Verbosity::kQuiet || is_guarded);
}

void StatusPrinter::PrintResult(const BuildResult& result) {
  switch (result.status) {
    case BuildResult::Status::kUpToDate:
      OnMessage(Severity::kInfo, "no work to do.");
      break;
    case BuildResult::Status::kBuilt:
      break;
    case BuildResult::Status::kStopped:
      PrintInfo(Concat("build stopped: ", result.message, '.'));
      break;
    case BuildResult::Status::kError:
      PrintError({result.message});
      break;
    case BuildResult::Status::kFatal:
      PrintError({result.message, /*fatal=*/true});
      return;
  }
  PrintNow(statistics_ + memory_summary_);
}

}  // namespace headroom
