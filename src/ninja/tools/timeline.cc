#include "ninja/tools/timeline.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "governor/job_record.h"
#include "ninja/store/timeline.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "platform/program.h"

namespace headroom {
namespace {

constexpr std::string_view kTimelineUsage = R"(usage: ninja -t timeline [--trace] > FILE

Draws the last build that ran commands, as one self-contained HTML page.
On a terminal it writes ninja-timeline.html (or .json) instead of printing.

options:
  --trace  write a trace for ui.perfetto.dev instead
)";

constexpr std::string_view kPageBody =
#include "ninja/tools/timeline_page.html.inc"
    ;
constexpr std::string_view kPageStyle =
#include "ninja/tools/timeline_page.css.inc"
    ;
constexpr std::string_view kPageScript =
#include "ninja/tools/timeline_page.js.inc"
    ;

struct PlacedAttempt {
  const Timeline::Attempt* attempt;
  size_t lane;
};

// In order of starting, each in the first lane that is free.
std::vector<PlacedAttempt> PlaceInLanes(const Timeline& timeline) {
  std::vector<PlacedAttempt> placed;
  for (const Timeline::Attempt& attempt : timeline.attempts()) placed.push_back({&attempt, 0});
  std::stable_sort(placed.begin(), placed.end(), [](PlacedAttempt a, PlacedAttempt b) {
    return a.attempt->start < b.attempt->start;
  });
  std::vector<Seconds> free_from;
  for (PlacedAttempt& job : placed) {
    while (job.lane < free_from.size() && free_from[job.lane] > job.attempt->start) ++job.lane;
    free_from.resize(std::max(free_from.size(), job.lane + 1));
    free_from[job.lane] = job.attempt->end;
  }
  return placed;
}

// The rows are arrays, in the order that the page's script unpacks, to keep a large page small.
std::string PageData(const Timeline& timeline, std::string_view directory) {
  const auto seconds = [](Seconds time) { return Fixed(time.count(), 3); };
  std::vector<std::string> samples;
  for (const Timeline::Sample& s : timeline.samples()) {
    samples.push_back(Concat('[', seconds(s.time), ',', s.used.count(), ',', s.budget.count(), ',',
                             s.limit.count(), ',', s.waiting, ',', s.paused, ']'));
  }
  std::vector<std::string> jobs;
  for (const auto [job, lane] : PlaceInLanes(timeline)) {
    jobs.push_back(Concat('[', JsonString(job->output), ',', seconds(job->start), ',',
                          seconds(job->end), ',', seconds(job->waited), ',', job->peak.count(), ',',
                          JsonString(Timeline::NameOf(job->ending)), ',', lane, ']'));
  }
  return JsonObject()
      .Text("directory", directory)
      .Text("limit_source", timeline.limit_source())
      .Integer("forgotten", static_cast<int64_t>(timeline.forgotten_attempts()))
      .Array("samples", samples)
      .Array("jobs", jobs)
      .Close();
}

std::string TimelinePage(const Timeline& timeline, std::string_view directory) {
  return Concat(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>Build timeline</title>\n<style>",
      kPageStyle, "</style>", kPageBody, "<script id=\"data\" type=\"application/json\">",
      PageData(timeline, directory), "</script>\n<script>", kPageScript, "</script>\n</html>\n");
}

// The Trace Event format, which Perfetto and chrome://tracing read.
std::string TimelineTrace(const Timeline& timeline) {
  const auto microseconds = [](Seconds time) { return std::llround(time.count() * 1e6); };
  const auto event = [&](std::string_view phase, std::string_view name, Seconds time, size_t lane,
                         const JsonObject& arguments) {
    JsonObject object;
    object.Text("ph", phase).Text("name", name).Integer("ts", microseconds(time));
    object.Integer("pid", 1).Integer("tid", static_cast<int64_t>(lane) + 1);
    return object.Json("args", arguments.Close());
  };
  std::vector<std::string> events = {
      event("M", "process_name", 0s, 0, JsonObject().Text("name", "ninja")).Close()};
  for (const auto [job, lane] : PlaceInLanes(timeline)) {
    const std::string_view ending = Timeline::NameOf(job->ending);
    JsonObject details;
    details.Text("outcome", ending).Integer("peak_bytes", job->peak.count());
    details.Number("waited_seconds", job->waited.count());
    events.push_back(event("X", job->output, job->start, lane, details)
                         .Text("cat", ending)
                         .Integer("dur", microseconds(job->end - job->start))
                         .Close());
    if (job->ending == Timeline::Ending::kEvicted || job->ending == Timeline::Ending::kDied) {
      events.push_back(
          event("i", ending, job->end, lane, JsonObject().Text("output", job->output)).Close());
    }
  }
  for (const Timeline::Sample& sample : timeline.samples()) {
    JsonObject memory;
    memory.Integer("used_bytes", sample.used.count());
    memory.Integer("budget_bytes", sample.budget.count());
    memory.Integer("limit_bytes", sample.limit.count());
    JsonObject jobs;
    jobs.Integer("waiting", sample.waiting).Integer("paused", sample.paused);
    events.push_back(event("C", "memory", sample.time, 0, memory).Close());
    events.push_back(event("C", "jobs", sample.time, 0, jobs).Close());
  }
  return JsonObject().Text("displayTimeUnit", "ms").Array("traceEvents", events).Close() + '\n';
}

Result<Timeline> LoadTimeline(const Workspace& workspace) {
  const std::string path = workspace.StatePath(kTimelineFileName);
  const auto about_file = [&](const Error& error) {
    return Error{Concat(path, ": ", error.message)};
  };
  const Result<std::optional<FileContents>> contents = workspace.directory().Read(path);
  if (!contents.ok()) return about_file(contents.error());
  if (!contents->has_value()) {
    return Error{"there is no timeline here yet; each build that runs a command records one"};
  }
  Result<Timeline> timeline = Timeline::Parse((*contents)->text());
  return timeline.ok() ? std::move(timeline) : about_file(timeline.error());
}

}  // namespace

Result<int> RunTimeline(Workspace& workspace, const ToolRequest& request) {
  constexpr char kTrace = 1;
  const auto arguments =
      ParseToolArguments("timeline", request.arguments, {{kTrace, "trace"}}, kTimelineUsage);
  if (!arguments) return 1;
  if (!arguments->operands.empty()) {
    return Error{Concat("-t timeline takes no targets or file names; to save it, write '> ",
                        arguments->operands[0], "'")};
  }
  ASSIGN_OR_RETURN(const Timeline timeline, LoadTimeline(workspace));
  const std::string directory = AbsolutePathOf(workspace.directory());
  const bool trace = arguments->Has(kTrace);
  const std::string text = trace ? TimelineTrace(timeline) : TimelinePage(timeline, directory);
  if (!IsStdoutTerminal()) {
    Print(text);
    return 0;
  }
  const std::string_view name = trace ? "ninja-timeline.json" : "ninja-timeline.html";
  RETURN_IF_ERROR(workspace.directory().Write(name, text));
  Print(Concat("ninja: wrote ", JoinPath(directory, name), '\n'));
  return 0;
}

}  // namespace headroom
