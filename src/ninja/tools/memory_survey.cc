#include "ninja/tools/memory_survey.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "ninja/plan/targets.h"
#include "ninja/store/known_sizes.h"
#include "ninja/tools/walk.h"
#include "platform/cpus.h"
#include "platform/sensor.h"
#include "reports/timeline.h"
#include "toolchain/command.h"

namespace headroom {
namespace {

std::vector<KindTotal> TotalsByKind(std::span<const MeasuredEdge> heaviest_first) {
  std::map<std::string_view, std::vector<const JobRecord*>> by_kind;
  for (const MeasuredEdge& edge : heaviest_first) by_kind[edge.kind].push_back(&edge.record);
  std::vector<KindTotal> totals;
  for (const auto& [kind, records] : by_kind) {
    KindTotal total{std::string(kind), static_cast<int>(records.size()), records.front()->peak,
                    records[(records.size() - 1) / 2]->peak};
    for (const JobRecord* record : records) {
      total.time += record->duration;
      total.lower_bound |= record->lower_bound;
    }
    totals.push_back(std::move(total));
  }
  std::stable_sort(totals.begin(), totals.end(),
                   [](const KindTotal& a, const KindTotal& b) { return a.largest > b.largest; });
  return totals;
}

}  // namespace

MemorySupply SurveySupply(const MemorySettings& settings) {
  MemorySupply supply;
  Sensor sensor;
  const MemoryReading reading = sensor.Read();
  supply.sensed = sensor.Describe();
  supply.processors = std::max(1, static_cast<int>(std::ceil(UsableCpus())));
  if (reading.limit_kind != LimitKind::kUnknown) {
    supply.limit = reading.limit;
    supply.available = std::max(reading.headroom, Bytes());
    supply.limit_source =
        reading.limit_kind == LimitKind::kMachine ? "this machine's memory" : reading.limit_file;
  }
  const Bytes budget = Quota{Bytes(settings.budget.bytes), settings.budget.share}.Of(supply.limit);
  if (budget > Bytes() && budget <= reading.limit) {
    supply.limit = budget;
    supply.available = std::clamp(reading.headroom, Bytes(), budget);
    supply.limit_source = settings.budget_origin;
  }
  return supply;
}

Result<std::vector<EdgeId>> EdgesToSurvey(const Workspace& workspace,
                                          std::span<const std::string> names) {
  const Graph& graph = workspace.graph();
  ASSIGN_OR_RETURN(std::vector<NodeId> targets, FindTargets(workspace, names));
  if (names.empty()) {
    for (const LogEntry& entry : workspace.build_log().entries()) {
      const NodeId node = graph.Find(entry.output);
      if (node != kNone<NodeId> && entry.record()) targets.push_back(node);
    }
  }
  return EdgesNeededBy(graph, targets);
}

Bytes DriversOf(const Workspace& workspace) {
  const auto contents = workspace.directory().Read(workspace.StatePath(kTimelineFileName));
  const Result<Timeline> last =
      Timeline::Parse(contents.ok() && *contents ? (*contents)->text() : "");
  return last.ok() ? last->heading.drivers : Bytes();
}

Result<MemorySurvey> SurveyMemory(const Workspace& workspace, std::span<const EdgeId> edges,
                                  const MemorySettings& settings) {
  const Graph& graph = workspace.graph();
  ASSIGN_OR_RETURN(KnownSizes sizes, KnownSizes::Load(workspace, settings.profile));

  MemorySurvey survey{SurveySupply(settings)};
  survey.jobs.resize(graph.edge_count());
  for (const EdgeId edge : edges) {
    SizedJob& sized = survey.jobs[Index(edge)];
    for (const NodeId input : graph.Inputs(edge)) {
      const EdgeId producer = graph.Producer(input);
      if (producer != kNone<EdgeId>) sized.after.push_back(Index(producer));
    }
    if (graph.IsPhony(edge)) continue;
    ASSIGN_OR_RETURN(const std::string command, graph.Evaluate(edge, Key::kCommand));
    const JobIdentity job = sizes.Identify(edge, command);
    const std::optional<KnownSize> known = sizes.FindOrLowerBound(job);
    if (!known) {
      ++survey.unmeasured_edges;
      continue;
    }
    sized.output = job.output;
    sized.record = known->record;
    survey.edges.push_back({edge, ReadCommand(command).kind, known->record, known->source});
    survey.profile.Add(Profile::NameOf(job), known->record);
    survey.least = std::max(survey.least, known->record.peak);
  }
  std::stable_sort(
      survey.edges.begin(), survey.edges.end(),
      [](const MeasuredEdge& a, const MeasuredEdge& b) { return a.record.peak > b.record.peak; });
  for (const ShippedProfile& shipped : sizes.Shipped().found()) {
    survey.shipped_profiles.push_back(shipped.Describe());
  }
  survey.kinds = TotalsByKind(survey.edges);
  survey.needs = NeedsOf(survey.jobs, survey.processors, DriversOf(workspace));
  return survey;
}

}  // namespace headroom
