#include "cli/memory_display.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/text.h"
#include "base/wording.h"
#include "reports/account.h"
#include "reports/shortfalls.h"

namespace headroom {
namespace {

constexpr Seconds kWorryingSilence = 60s;
constexpr size_t kJobsInHeartbeat = 6;
constexpr size_t kWidestName = 60;
constexpr size_t kWidestNameInHeartbeat = 32;
constexpr size_t kShortfallsShown = 3;
constexpr size_t kNarrowTerminal = 72;

std::string SizeText(int64_t bytes) { return FormatBytes(Bytes(bytes)); }

std::string UseText(Bytes used) { return used < 1_MiB ? "0 MiB" : FormatBytes(used); }

std::string DiskText(const RunningJob& job) {
  if (job.parked_bytes > 0) return Concat(", ", SizeText(job.parked_bytes), " parked");
  if (job.spilled_bytes == 0) return "";
  return Concat(", ", SizeText(job.spilled_bytes), " on disk, computed for ",
                FormatDuration(Seconds(job.computed_seconds)));
}

std::string SpilledLine(const std::vector<SpilledJob>& jobs, const MemoryLimit& limit,
                        std::string_view program) {
  const SpilledJob& largest = *std::ranges::max_element(jobs, {}, &SpilledJob::enough_bytes);
  const Bytes enough = RoundedUp(Bytes(largest.enough_bytes));
  return Concat(
      program, ": ", largest.output, " (", SizeText(largest.peak_bytes), ")",
      jobs.size() > 1 ? Concat(" and ", Counted(jobs.size() - 1, "other job"), " were") : " was",
      " spilled to disk; ", limit.is_machine ? "a machine with " : "a limit of ",
      FormatBytes(enough), " would have avoided that\n");
}

std::string SummaryLines(const MemorySummary& summary, std::string_view program) {
  std::string text = Concat(program, ": memory peaked at ", SizeText(summary.peak_bytes));
  if (summary.limit.bytes > 0) text += "; " + LimitClause(summary.limit);
  text += '\n';

  if (summary.evictions + summary.reruns > 0) {
    text += Concat(program, ": ", RerunsClause(summary), '\n');
  }
  if (summary.parked > 0) text += Concat(program, ": ", ParkingClause(summary), '\n');
  if (summary.heaviest_bytes > 0) {
    text +=
        Concat(program, ": the heaviest job was ", EndOfPath(summary.heaviest_output, kWidestName),
               " (", SizeText(summary.heaviest_bytes), "); see '",
               program == "ninja" ? "ninja -t memory" : "headroom report", "'\n");
  }
  if (!summary.spilled.empty()) text += SpilledLine(summary.spilled, summary.limit, program);
  return text;
}

std::string LongPauseLine(const MemorySummary& summary, std::string_view program) {
  if (summary.long_paused.empty()) return "";
  return Concat(program, ": ", summary.long_paused, " was paused for ",
                FormatDuration(Seconds(summary.long_paused_seconds)),
                " for lack of memory; if it failed by a time limit, that is why\n");
}

// Each clause on a line that begins with the program's name, and the first with `label` too.
std::string LinesOf(const std::vector<std::string>& clauses, std::string_view program,
                    std::string_view label = "") {
  std::string text;
  for (const std::string& clause : clauses) {
    text += Concat(program, ": ", text.empty() ? label : "", clause, '\n');
  }
  return text;
}

}  // namespace

std::string RetryLine(const Setback& setback, std::string_view program) {
  std::string text = Concat(program, ": ", setback.output, " ", setback.what_happened);
  if (setback.surely_memory && setback.reached_bytes >= (1_MiB).count()) {
    text += Concat(" at ", SizeText(setback.reached_bytes));
  }
  text += "; running it again";
  if (setback.next != Setback::Next::kWhenThereIsRoom) text += " alone";
  if (setback.next == Setback::Next::kWithFewerThreads) {
    text += setback.is_nvcc ? Concat(", with nvcc --threads ", setback.threads)
                            : Concat(", ", Counted(setback.threads, "part"), " at a time");
  }
  return text + '\n';
}

std::string SpillLine(const Spilling& job, std::string_view program) {
  return Concat(program, ": ", job.output, " needs ", job.lower_bound ? "more than " : "",
                SizeText(job.bytes), job.limit.bytes > 0 ? " and " + LimitClause(job.limit) : "",
                "; spilling it to ", job.folder, '\n');
}

std::string DecisionLine(std::string_view decision, std::string_view program) {
  return Concat(program, " memory: ", decision, '\n');
}

std::string ClosingLines(const MemorySummary& summary, bool quiet, std::string_view program) {
  const std::vector<Shortfall>& shortfalls = summary.shortfalls;
  if (shortfalls.empty()) {
    return (summary.mattered && !quiet ? SummaryLines(summary, program) : "") +
           LongPauseLine(summary, program);
  }

  std::string text;
  const size_t shown = std::min(shortfalls.size(), kShortfallsShown);
  for (size_t i = 0; i < shown; ++i) text += LinesOf(CauseOf(shortfalls[i]), program, "error: ");
  if (shown < shortfalls.size()) {
    text +=
        Concat(program, ": error: so did ", Counted(shortfalls.size() - shown, "other job"), '\n');
  }
  return text + LinesOf(AdviceFor(shortfalls.front()), program);
}

bool MemoryDisplay::Update(const MemoryStatus& status) {
  const auto shown = [&] {
    return Concat(UseText(used_), FormatBytes(budget_), ' ', waiting_, ' ', paused_, ' ', parked_);
  };
  const std::string before = shown();
  used_ = Bytes(status.used_bytes);
  budget_ = Bytes(status.budget_bytes);
  waiting_ = status.waiting;
  paused_ = static_cast<int>(std::count_if(status.running.begin(), status.running.end(),
                                           [](const RunningJob& job) { return job.paused; }));
  parked_ = static_cast<int>(std::ranges::count_if(
      status.running, [](const RunningJob& job) { return job.parked_bytes > 0; }));
  has_held_back_ = has_held_back_ || waiting_ + paused_ > 0;
  // Until then a terminal gets exactly the bytes that stock Ninja would send it.
  return has_held_back_ && shown() != before;
}

std::string MemoryDisplay::StatusSuffix(size_t columns) const {
  if (!has_held_back_) return "";
  const bool has_budget = budget_ > Bytes();
  if (columns == 0 || columns >= kNarrowTerminal) {
    return Concat(" [", UseText(used_), has_budget ? " of " + FormatBytes(budget_) : "",
                  waiting_ > 0 ? Concat(", ", waiting_, " waiting") : "",
                  paused_ > parked_ ? Concat(", ", paused_ - parked_, " paused") : "",
                  parked_ > 0 ? Concat(", ", parked_, " parked") : "", "]");
  }
  const bool gibibytes = std::max(used_, budget_) >= 1_GiB;
  const auto number = [&](Bytes size) {
    return gibibytes ? Fixed(size / 1_GiB, budget_ < 10_GiB ? 1 : 0) : Fixed(size / 1_MiB, 0);
  };
  const std::string suffix =
      Concat(" [", number(used_), has_budget ? "/" + number(budget_) : "", gibibytes ? "G" : "M",
             waiting_ + paused_ > 0 ? Concat(" ", waiting_ + paused_, " wait") : "", "]");
  return suffix.size() <= columns / 2 ? suffix : "";
}

std::optional<std::string> MemoryDisplay::Placeholder(char letter) const {
  switch (letter) {
    case 'm':
      return UseText(used_);
    case 'M':
      return budget_ > Bytes() ? FormatBytes(budget_) : "?";
    case 'h':
      return std::to_string(waiting_);
    default:
      return std::nullopt;
  }
}

std::string MemoryDisplay::Heartbeat(const MemoryStatus& status, Seconds silence) {
  if (silence < kWorryingSilence) return "";
  std::vector<RunningJob> jobs(status.running.begin(), status.running.end());
  std::stable_sort(jobs.begin(), jobs.end(),
                   [](const RunningJob& a, const RunningJob& b) { return a.age > b.age; });

  std::string text = jobs.empty() ? "ninja: still waiting for memory" : "ninja: still running";
  for (size_t i = 0; i < std::min(jobs.size(), kJobsInHeartbeat); ++i) {
    const RunningJob& job = jobs[i];
    text +=
        Concat(i == 0 ? " " : ", ", EndOfPath(job.output, kWidestNameInHeartbeat), " (",
               FormatDuration(Seconds(job.age)), job.bytes > 0 ? ", " + SizeText(job.bytes) : "",
               job.paused ? ", paused" : "", DiskText(job), ")");
  }
  if (jobs.size() > kJobsInHeartbeat) {
    text += Concat(" and ", jobs.size() - kJobsInHeartbeat, " more");
  }
  if (status.waiting > 0 && !jobs.empty()) {
    text += Concat("; ", status.waiting, " waiting for memory");
    if (status.budget_bytes > 0) {
      text += Concat(" (", SizeText(status.used_bytes), " of ", SizeText(status.budget_bytes),
                     " in use)");
    }
  }
  if (status.other_builds_bytes > 0) {
    text += Concat("; other ninjas' jobs hold ", SizeText(status.other_builds_bytes));
  }
  return text + '\n';
}

}  // namespace headroom
