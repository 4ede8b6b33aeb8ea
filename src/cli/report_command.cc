#include "cli/report_command.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <unordered_map>

#include "base/escape_codes.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wording.h"
#include "cli/memory_display.h"
#include "cli/report_markdown.h"
#include "cli/subcommand.h"
#include "platform/directory.h"
#include "reports/account.h"
#include "reports/page.h"
#include "reports/shortfalls.h"
#include "simulator/measured.h"
#include "sizes/profile.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

using Ending = Timeline::Ending;

constexpr size_t kHeaviestInJson = 100;
constexpr size_t kBuildsListed = 10;
constexpr size_t kWidestPath = 72;
constexpr std::string_view kNoBuildYet =
    "no build has been kept yet. Build with this ninja or under 'headroom run' first, as the same "
    "user. A build whose jobs take under 16 MiB may not be kept.";

std::string TitleOf(const RecentBuild& build) {
  const Seconds age = std::chrono::system_clock::now().time_since_epoch() -
                      std::chrono::milliseconds(build.runs.front().began_ms);
  return Concat(build.program(), " in ", EndOfPath(build.folder(), kWidestPath), ", begun ",
                FormatDuration(std::max<Seconds>(age, 0s)), " ago");
}

std::string BuildAsText(const RecentBuild& build) {
  constexpr size_t kNameWidth = 18;
  const Account account = AccountOf(build.timeline);
  std::string text = TitleOf(build);
  if (build.runs.size() > 1) text += Concat(" (", build.runs.size(), " runs, taken as one)");
  text += "\n\n";
  for (const auto& [name, value, note] : FactsOf(account)) {
    text += Concat(name, ':', std::string(kNameWidth - name.size() - 1, ' '), value,
                   note.empty() ? "" : Concat(" (", note, ')'), '\n');
  }
  const std::string failures =
      ClosingLines({.shortfalls = build.timeline.heading.shortfalls}, true, kHeadroomName);
  return Concat(text, '\n', HeaviestTable(JobsOf(build.timeline)), '\n',
                NeedsLine(NeedsOf(build.timeline)), failures.empty() ? "" : "\n", failures);
}

std::string ListOfBuilds(std::span<const RecentBuild> builds) {
  std::string text = "\nEarlier builds; 'headroom report 2' shows the first of them\n";
  for (size_t i = 1; i < std::min(builds.size(), kBuildsListed); ++i) {
    const Account account = AccountOf(builds[i].timeline);
    text += TableRow({Concat(i + 1), FormatBytes(Bytes(account.summary.peak_bytes)),
                      FormatDuration(account.duration)},
                     TitleOf(builds[i]));
  }
  return builds.size() > 1 ? text : "";
}

std::string BuildAsJson(const RecentBuild& build) {
  std::vector<std::string> heaviest;
  const std::vector<SizedJob> jobs = JobsOf(build.timeline);
  for (const SizedJob* job : Heaviest(jobs, kHeaviestInJson)) {
    heaviest.push_back(JsonOf(*job).Close());
  }
  JsonObject json = JsonOf(AccountOf(build.timeline));
  json.Text("program", build.program())
      .Text("folder", build.folder())
      .Integer("began", build.runs.front().began_ms / 1000)
      .Integer("runs", static_cast<int64_t>(build.runs.size()));
  AddNeeds(NeedsOf(build.timeline), json);
  std::vector<std::string> failures;
  for (const Shortfall& job : build.timeline.heading.shortfalls) {
    failures.push_back(JsonOf(job).Close());
  }
  return json.Array("memory_failures", failures).Array("heaviest", heaviest).Close();
}

std::string ReportAsJson(std::span<const RecentBuild> builds,
                         const std::optional<Comparison>& comparison) {
  std::vector<std::string> items;
  for (const RecentBuild& build : builds) items.push_back(BuildAsJson(build));
  JsonObject json;
  json.Integer("version", 1);
  if (comparison) json.Json("comparison", JsonOf(*comparison).Close());
  return json.Array("builds", items).Close() + '\n';
}

struct Export {
  std::string text;
  std::string remark{};  // Follows the name of the file that it was written to.
};

Result<Export> ExportPage(const RecentBuild& build) {
  return Export{TimelinePage(build.timeline, build.folder())};
}

Result<Export> ExportSizes(const RecentBuild& build) {
  Profile profile;
  int served = 0;
  for (const NamedSize& job : SizesOf(build)) {
    if (job.record.peak > Bytes()) {
      profile.Add(job.name, job.record);
    } else {
      ++served;
    }
  }
  // A profile that says nothing must not replace a good one.
  const bool has_details = std::ranges::any_of(build.timeline.attempts, [](const auto& attempt) {
    return !attempt.details.outline.empty() || !attempt.details.name.empty();
  });
  if (!has_details) {
    return Error{"that build has no sizes to keep, since it was killed or is still running"};
  }
  if (profile.size() == 0) {
    return Error{served > 0 ? "that build measured no job, since a cache served them; build once "
                              "with SCCACHE_RECACHE=1 or CCACHE_RECACHE=1"
                            : "that build measured no job"};
  }
  return Export{profile.Format(),
                Concat(", with the sizes of ", Counted(profile.size(), "job"),
                       served > 0 ? Concat("; it lacks ", served, " that a cache served") : "")};
}

Result<Export> ExportRecording(const RecentBuild& build) {
  ASSIGN_OR_RETURN(const sim::Recording recording, RecordingOf(build));
  return Export{sim::FormatRecording(recording)};
}

Result<Comparison> CompareAsAsked(const ReportRequest& request, const RecentBuild& build) {
  if (!request.earlier) return Compare(SizesOf(build), nullptr, request.limits);
  ASSIGN_OR_RETURN(const Directory here, Directory::Open("."));
  ASSIGN_OR_RETURN(const Profile earlier, Profile::Load(here.fd(), *request.earlier));
  // It is a download that failed, and every build would pass against it.
  if (earlier.size() == 0) return Error{Concat(*request.earlier, " holds no sizes")};
  return Compare(SizesOf(build), &earlier, request.limits);
}

}  // namespace

Result<> CheckBuildNumber(size_t number, std::span<const RecentBuild> builds) {
  if (number <= builds.size()) return {};
  if (builds.empty()) return Error{std::string(kNoBuildYet)};
  return Error{Concat("only ", Counted(builds.size(), "build"), " can be shown")};
}

Result<sim::Recording> RecordingOf(const RecentBuild& build) {
  const Timeline& timeline = build.timeline;
  sim::Recording recording{.about = Concat(build.program(), " in ", FileName(build.folder()))};
  std::vector<std::optional<uint32_t>> index_of;
  std::unordered_map<std::string_view, int> times_built;
  for (const Timeline::Attempt& attempt : timeline.attempts) {
    index_of.emplace_back();
    if (attempt.ending != Ending::kDone) continue;
    // A build tool may make one file several times, as configure does.
    const int times = ++times_built[attempt.output];
    const std::string name = times == 1 ? attempt.output : Concat(attempt.output, " #", times);
    JobRecord record = attempt.details.record;
    if (record.duration <= 0s) {
      record = {.peak = attempt.peak, .duration = attempt.end - attempt.start};
    }
    sim::RecordedJob job =
        sim::JobAsAsked(name, attempt.details.outline, record, timeline.heading.cores);
    for (const uint32_t position : attempt.details.after) {
      if (position < index_of.size() && index_of[position]) {
        job.after.push_back(*index_of[position]);
      }
    }
    index_of.back() = static_cast<uint32_t>(recording.jobs.size());
    recording.jobs.push_back(std::move(job));
  }
  if (recording.jobs.empty()) return Error{"no job of that build finished"};
  return recording;
}

Result<ReportAnswer> AnswerReport(const ReportRequest& request,
                                  std::span<const RecentBuild> builds) {
  const size_t index = request.number.value_or(1) - 1;
  const bool writes = request.page || request.profile || request.recording;
  const bool compares = request.earlier || request.limits.size;
  if (request.limits.growth && !request.earlier) {
    return Error{
        "--max-growth needs a profile to compare with, as in '--compare headroom.profile'"};
  }
  // A step that only sums up must not fail a CI job that had nothing to build.
  if (builds.empty() && !request.number && !writes && !compares &&
      request.json != request.markdown) {
    return ReportAnswer{request.json ? ReportAsJson(builds, std::nullopt)
                                     : Concat("\nHeadroom: ", kNoBuildYet, "\n\n")};
  }
  RETURN_IF_ERROR(CheckBuildNumber(index + 1, builds));
  const RecentBuild& build = builds[index];

  ReportAnswer answer;
  std::optional<Comparison> comparison;
  if (compares) {
    ASSIGN_OR_RETURN(comparison, CompareAsAsked(request, build));
    answer.complaints = ComplaintsOf(*comparison);
  }

  std::vector<std::string> printed;
  std::vector<std::pair<std::string, Export>> files;
  for (const auto& [path, make] :
       {std::pair(request.page, &ExportPage), std::pair(request.profile, &ExportSizes),
        std::pair(request.recording, &ExportRecording)}) {
    if (!path) continue;
    ASSIGN_OR_RETURN(Export made, make(build));
    if (*path == "-") {
      printed.push_back(std::move(made.text));
    } else {
      files.emplace_back(*path, std::move(made));
    }
  }
  if (request.json) {
    printed.push_back(ReportAsJson(request.number ? builds.subspan(index, 1) : builds, comparison));
  }
  if (request.markdown) printed.push_back(BuildAsMarkdown(build, comparison));
  if (printed.size() > 1) return Error{"only one thing can be printed; name files for the others"};

  if (comparison) answer.text = ComparisonAsText(*comparison);
  for (const auto& [path, made] : files) {
    ASSIGN_OR_RETURN(const Directory here, Directory::Open("."));
    RETURN_IF_ERROR(here.Write(path, made.text));
    answer.text += Concat("headroom: wrote ", path, made.remark, '\n');
  }
  if (!printed.empty()) {
    answer.text = std::move(printed.front());
  } else if (!writes && !compares) {
    answer.text =
        StripEscapeCodes(BuildAsText(build) + (request.number ? "" : ListOfBuilds(builds)));
  }
  return answer;
}

}  // namespace headroom
