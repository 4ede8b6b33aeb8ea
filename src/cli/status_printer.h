#pragma once

#include <string>

#include "cli/command_line.h"
#include "cli/memory_display.h"
#include "cli/status_format.h"
#include "cli/terminal.h"
#include "engine/headroom.h"

namespace headroom {

// Writes "ninja: TEXT" to stdout at once.
void PrintInfo(std::string_view text);

// Shows a build's events as Ninja does.
class StatusPrinter : public BuildListener {
 public:
  explicit StatusPrinter(const CommandLine& line);

  void OnMessage(Severity severity, std::string_view text) override;
  void OnRoundStarted(const BuildRound& round) override;
  void OnRoundFinished() override;
  void OnJobStarted(const JobInfo& job, const BuildProgress& progress) override;
  void OnJobFinished(const JobInfo& job, const JobResult& result,
                     const BuildProgress& progress) override;
  void OnStatistics(const BuildStatistics& statistics) override;

  void OnMemoryStatus(const MemoryStatus& status) override;
  void OnRetried(const Setback& setback) override;
  void OnSpilling(const Spilling& job) override;
  void OnMemoryDecision(std::string_view text) override;
  void OnMemoryWarning(std::string_view text) override;
  void OnMemorySummary(const MemorySummary& summary) override;

  // The build's last lines.
  void PrintResult(const BuildResult& result);

 private:
  void PrintStatus(const JobInfo& job, const BuildProgress& progress, int running);
  void DrawStatus();
  void PrintFailure(const JobInfo& job, int code);
  void PrintAside(std::string_view lines);

  Verbosity verbosity_;
  Terminal terminal_;
  Result<StatusFormat> format_;
  RecentRate recent_rate_;
  MemoryDisplay memory_;

  // The status line as last drawn, to draw it again when only the memory figures change.
  BuildProgress progress_;
  int running_ = 0;
  std::string description_;

  std::string statistics_;
  std::string memory_summary_;
};

}  // namespace headroom
