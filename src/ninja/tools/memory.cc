#include "ninja/tools/memory.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/wording.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/memory_survey.h"
#include "ninja/tools/messages.h"

namespace headroom {
namespace {

constexpr std::string_view kMemoryUsage = R"(usage: ninja -t memory [options] [targets]

Shows the memory limit, and how much memory the jobs of this build need.

options:
  --json         print every job, as JSON
  --export FILE  write a profile for --memory-profile ("-" prints it)
)";

constexpr std::string_view kHowToMeasure =
    "Each job is measured when this ninja runs it: build once (if all is up to date,\n"
    "run 'ninja -t clean' first), or name a profile with --memory-profile.";

constexpr size_t kRowsShown = 10;

std::string DescribeLimit(const MemorySurvey& survey, const MemorySettings& settings) {
  std::string text = "Limit:      none can be found; set NINJA_MEMORY\n";
  if (survey.limit > Bytes()) {
    text = Concat("Limit:      ", FormatBytes(survey.limit), " (", survey.limit_source,
                  ")\nAvailable:  ", FormatBytes(survey.available), " now\n");
  }
  text += Concat("Sensing:    ", survey.sensed, '\n');
  for (const std::string& profile : survey.shipped_profiles) {
    text += Concat("Profile:    ", Printable(profile), '\n');
  }
  return settings.enabled ? text : text + "Scheduling by memory is turned off.\n";
}

std::string DescribeJobs(const MemorySurvey& survey) {
  std::string text = '\n' + HeaviestTable(survey.jobs);
  text += "\nBy kind\n" + TableRow({"largest", "median", "jobs", "time"}, "kind");
  for (const KindTotal& total :
       std::span(survey.kinds).first(std::min(kRowsShown, survey.kinds.size()))) {
    text += TableRow(
        {Concat(total.lower_bound ? ">" : "", FormatBytes(total.largest)),
         FormatBytes(total.median), std::to_string(total.jobs), FormatDuration(total.time)},
        total.kind);
  }
  return text;
}

std::string DescribeNeeds(const MemorySurvey& survey) {
  const JobRecord& heaviest = survey.edges.front().record;
  std::string text = Concat("\nThis build needs at least ", FormatBytes(survey.least),
                            " to finish without spilling");
  if (heaviest.threads > 1) text += " or narrowing";
  if (survey.limit > Bytes() && survey.least > survey.limit) text += ", which is above the limit";
  text += ".\n" + NeedsLine(survey.needs);
  if (survey.unmeasured_edges > 0) {
    text +=
        Concat("That leaves out ", Counted(survey.unmeasured_edges, "job"), " not yet measured.\n");
  }
  return text;
}

std::string SurveyAsText(const MemorySurvey& survey, const MemorySettings& settings) {
  const std::string limit = DescribeLimit(survey, settings);
  if (survey.edges.empty()) {
    return Concat(limit, "\nNo sizes are known yet.\n", kHowToMeasure, '\n');
  }
  return limit + DescribeJobs(survey) + DescribeNeeds(survey);
}

std::string SurveyAsJson(const MemorySurvey& survey, const MemorySettings& settings) {
  std::vector<std::string> edges;
  for (const MeasuredEdge& edge : survey.edges) {
    edges.push_back(JsonOf(survey.jobs[Index(edge.edge)])
                        .Text("kind", edge.kind)
                        .Integer("nvcc_threads", edge.record.threads)
                        .Text("source", edge.source)
                        .Close());
  }
  std::vector<std::string> kinds;
  for (const KindTotal& total : survey.kinds) {
    kinds.push_back(JsonObject()
                        .Text("kind", total.kind)
                        .Integer("jobs", total.jobs)
                        .Integer("largest_bytes", total.largest.count())
                        .Boolean("lower_bound", total.lower_bound)
                        .Integer("median_bytes", total.median.count())
                        .Number("seconds", total.time.count())
                        .Close());
  }
  JsonObject json;
  json.Integer("version", 1)
      .Boolean("enabled", settings.enabled)
      .Integer("limit_bytes", survey.limit.count())
      .Text("limit_source", survey.limit_source)
      .Integer("available_bytes", survey.available.count())
      .Text("sensing", survey.sensed)
      .Integer("least_bytes", survey.least.count());
  AddNeeds(survey.needs, json);
  return json.Integer("lower_bound_edges", survey.needs.unknown_jobs)
             .Integer("unmeasured_edges", survey.unmeasured_edges)
             .Array("kinds", kinds)
             .Array("edges", edges)
             .Close() +
         '\n';
}

Result<> ExportProfile(const Profile& profile, const Directory& directory,
                       const std::string& path) {
  // An empty profile must not replace a good one.
  if (profile.size() == 0) return Error{Concat("no sizes are known yet.\n", kHowToMeasure)};
  if (path == "-") {
    Print(profile.Format());
    return {};
  }
  return directory.Write(path, profile.Format());
}

}  // namespace

Result<int> RunMemory(Workspace& workspace, const ToolRequest& request) {
  constexpr char kJson = 1;
  constexpr char kExport = 2;
  const auto arguments = ParseToolArguments(
      "memory", request.arguments, {{kJson, "json"}, {kExport, "export", true}}, kMemoryUsage);
  if (!arguments) return 1;
  ASSIGN_OR_RETURN(const auto edges, EdgesToSurvey(workspace, arguments->operands));
  ASSIGN_OR_RETURN(const MemorySurvey survey, SurveyMemory(workspace, edges, *request.memory));
  const std::string path = arguments->ValueOr(kExport, "");
  if (arguments->Has(kExport)) {
    RETURN_IF_ERROR(ExportProfile(survey.profile, workspace.directory(), path));
  }
  if (arguments->Has(kJson)) {
    Print(SurveyAsJson(survey, *request.memory));
  } else if (!arguments->Has(kExport)) {
    Print(SurveyAsText(survey, *request.memory));
  } else if (path != "-") {
    Print(Concat("ninja: wrote the sizes of ", Counted(survey.profile.size(), "job"), " to ",
                 path.starts_with('/') ? "" : AbsolutePathOf(workspace.directory()) + '/', path,
                 '\n'));
  }
  return 0;
}

}  // namespace headroom
