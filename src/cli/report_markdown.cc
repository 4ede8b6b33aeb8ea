#include "cli/report_markdown.h"

#include "base/markdown.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/wording.h"
#include "reports/account.h"
#include "reports/shortfalls.h"

namespace headroom {
namespace {

constexpr size_t kHeaviestInMarkdown = 10;

// An indented block is code, and no line in it can end it.
std::string FailuresAsMarkdown(const std::vector<Shortfall>& shortfalls) {
  if (shortfalls.empty()) return "";
  std::string text = "**The build failed for lack of memory.**\n\n";
  const auto add = [&](const std::vector<std::string>& clauses) {
    for (const std::string& clause : clauses) text += Concat("    ", Printable(clause), '\n');
  };
  for (const Shortfall& job : shortfalls) add(CauseOf(job));
  add(AdviceFor(shortfalls.front()));
  return text + '\n';
}

std::string HeaviestAsMarkdown(const std::vector<SizedJob>& jobs) {
  std::string rows;
  for (const SizedJob* job : Heaviest(jobs, kHeaviestInMarkdown)) {
    const JobRecord& record = job->record;
    rows += MarkdownRow({MarkdownCode(job->output) + RemarksOn(*job),
                         Concat(record.lower_bound ? "\\>" : "", FormatBytes(record.peak)),
                         record.duration > 0s ? FormatDuration(record.duration) : "-"});
  }
  return rows.empty() ? "" : Concat("| Heaviest jobs | Peak | Time |\n|---|--:|--:|\n", rows, '\n');
}

}  // namespace

std::string BuildAsMarkdown(const RecentBuild& build, const std::optional<Comparison>& comparison) {
  // It is appended to what other steps wrote, so it begins and ends with a blank line.
  std::string text = Concat("\n### Memory of ", MarkdownCode(build.program()), " in ",
                            MarkdownCode(build.folder()), "\n\n",
                            FailuresAsMarkdown(build.timeline.heading.shortfalls));
  for (const auto& [name, value, note] : FactsOf(AccountOf(build.timeline))) {
    // The limit's note is a path, which may hold anything.
    const std::string aside = Contains(note, "/") ? MarkdownCode(note) : MarkdownText(note);
    text += Concat("- **", name, ":** ", MarkdownText(value),
                   note.empty() ? "" : Concat(" (", aside, ')'), '\n');
  }
  text += Concat('\n', HeaviestAsMarkdown(JobsOf(build.timeline)),
                 NeedsLine(NeedsOf(build.timeline)), '\n');
  return comparison ? Concat(text, ComparisonAsMarkdown(*comparison), '\n') : text;
}

}  // namespace headroom
