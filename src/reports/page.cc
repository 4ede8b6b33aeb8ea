#include "reports/page.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "reports/account.h"

namespace headroom {
namespace {

constexpr std::string_view kPageBody =
#include "reports/page.html.inc"
    ;
constexpr std::string_view kPageStyle =
#include "reports/page.css.inc"
    ;
constexpr std::string_view kPageScript =
#include "reports/page.js.inc"
    ;

struct PlacedAttempt {
  const Timeline::Attempt* attempt;
  size_t lane;
};

// In order of starting, each in the first lane that is free.
std::vector<PlacedAttempt> PlaceInLanes(const Timeline& timeline) {
  std::vector<PlacedAttempt> placed;
  for (const Timeline::Attempt& attempt : timeline.attempts) placed.push_back({&attempt, 0});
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
std::string PageData(const Timeline& timeline, std::string_view folder) {
  const auto seconds = [](Seconds time) { return Fixed(time.count(), 3); };
  std::vector<std::string> samples;
  for (const Timeline::Sample& s : timeline.samples()) {
    samples.push_back(Concat('[', seconds(s.time), ',', s.used.count(), ',', s.budget.count(), ',',
                             s.limit.count(), ',', s.waiting, ',', s.paused, ',', s.parked.count(),
                             ']'));
  }
  std::vector<std::string> jobs;
  for (const auto [job, lane] : PlaceInLanes(timeline)) {
    std::string pauses;
    for (const auto& [start, end] : job->pauses) {
      pauses += Concat(",[", seconds(start), ',', seconds(end), ']');
    }
    for (const auto& [start, end] : job->parkings) {
      pauses += Concat(",[", seconds(start), ',', seconds(end), ",1]");
    }
    jobs.push_back(Concat('[', JsonString(job->output), ',', seconds(job->start), ',',
                          seconds(job->end), ',', seconds(job->waited), ',', job->peak.count(), ',',
                          JsonString(Timeline::NameOf(job->ending)), ',', lane, pauses, ']'));
  }
  std::vector<std::string> facts;
  for (const auto& [name, value, note] : FactsOf(AccountOf(timeline))) {
    facts.push_back(
        Concat('[', JsonString(name), ',', JsonString(value), ',', JsonString(note), ']'));
  }
  return JsonObject()
      .Text("directory", folder)
      .Integer("forgotten", static_cast<int64_t>(timeline.heading.forgotten))
      .Array("facts", facts)
      .Array("samples", samples)
      .Array("jobs", jobs)
      .Close();
}

}  // namespace

std::string TimelinePage(const Timeline& timeline, std::string_view folder) {
  return Concat(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>Build timeline</title>\n<style>",
      kPageStyle, "</style>", kPageBody, "<script id=\"data\" type=\"application/json\">",
      PageData(timeline, folder), "</script>\n<script>", kPageScript, "</script>\n</html>\n");
}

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
    memory.Integer("parked_bytes", sample.parked.count());
    JsonObject jobs;
    jobs.Integer("waiting", sample.waiting).Integer("paused", sample.paused);
    events.push_back(event("C", "memory", sample.time, 0, memory).Close());
    events.push_back(event("C", "jobs", sample.time, 0, jobs).Close());
  }
  return JsonObject().Text("displayTimeUnit", "ms").Array("traceEvents", events).Close() + '\n';
}

}  // namespace headroom
