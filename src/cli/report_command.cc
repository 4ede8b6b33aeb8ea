#include "cli/report_command.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <unordered_map>

#include "base/escape_codes.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wording.h"
#include "platform/directory.h"
#include "reports/account.h"
#include "reports/page.h"
#include "simulator/measured.h"
#include "sizes/profile.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

using Ending = Timeline::Ending;

constexpr size_t kHeaviestInJson = 100;
constexpr size_t kBuildsListed = 10;
constexpr size_t kWidestPath = 72;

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
  return Concat(text, '\n', HeaviestTable(JobsOf(build.timeline)), '\n',
                NeedsLine(NeedsOf(build.timeline)));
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
  return json.Array("heaviest", heaviest).Close();
}

Result<std::string> PageOf(const RecentBuild& build) {
  return TimelinePage(build.timeline, build.folder());
}

Result<std::string> ProfileOf(const RecentBuild& build) {
  Profile profile;
  for (const Timeline::Attempt& attempt : build.timeline.attempts) {
    if (!attempt.details.name.empty()) profile.Add(attempt.details.name, attempt.details.record);
  }
  // An empty profile must not replace a good one.
  if (profile.size() == 0) return Error{"that build was cut off before it could keep its sizes"};
  return profile.Format();
}

Result<std::string> RecordingOf(const RecentBuild& build) {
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
  return sim::FormatRecording(recording);
}

}  // namespace

Result<std::string> AnswerReport(const ReportRequest& request,
                                 std::span<const RecentBuild> builds) {
  const size_t index = request.number.value_or(1) - 1;
  const bool writes = request.page || request.profile || request.recording;
  if (index >= builds.size() && (request.number || writes || !request.json)) {
    return Error{builds.empty()
                     ? "no build has been kept yet; each that runs a compiler is"
                     : Concat("only ", Counted(builds.size(), "build"), " can be shown")};
  }

  std::vector<std::string> printed;
  std::vector<std::pair<std::string, std::string>> files;
  for (const auto& [path, make] :
       {std::pair(request.page, &PageOf), std::pair(request.profile, &ProfileOf),
        std::pair(request.recording, &RecordingOf)}) {
    if (!path) continue;
    ASSIGN_OR_RETURN(std::string text, make(builds[index]));
    if (*path == "-") {
      printed.push_back(std::move(text));
    } else {
      files.emplace_back(*path, std::move(text));
    }
  }
  if (request.json) {
    std::vector<std::string> items;
    for (const RecentBuild& build : request.number ? builds.subspan(index, 1) : builds) {
      items.push_back(BuildAsJson(build));
    }
    printed.push_back(JsonObject().Integer("version", 1).Array("builds", items).Close() + '\n');
  }
  if (printed.size() > 1) return Error{"only one thing can be printed; name files for the others"};

  std::string said;
  for (const auto& [path, text] : files) {
    ASSIGN_OR_RETURN(const Directory here, Directory::Open("."));
    RETURN_IF_ERROR(here.Write(path, text));
    said += Concat("headroom: wrote ", path, '\n');
  }
  if (!printed.empty()) return printed.front();
  if (writes) return said;
  return StripEscapeCodes(BuildAsText(builds[index]) +
                          (request.number ? "" : ListOfBuilds(builds)));
}

}  // namespace headroom
