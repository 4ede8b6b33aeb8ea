#include "ninja/tools/memory_survey.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <queue>
#include <utility>

#include "ninja/plan/targets.h"
#include "ninja/store/known_sizes.h"
#include "ninja/tools/walk.h"
#include "platform/cpus.h"
#include "platform/sensor.h"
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

// Replays the build with every processor busy and the heaviest ready jobs first, which is the
// worst order, and returns the most that the running jobs' peaks ever add up to.
Bytes PeakOfReplay(const Graph& graph, std::span<const MeasuredEdge> measured, int processors) {
  struct Step {
    JobRecord record;
    int unbuilt_inputs = 0;
    std::vector<EdgeId> consumers;
  };
  std::vector<Step> steps(graph.edge_count());
  for (const MeasuredEdge& edge : measured) steps[Index(edge.edge)].record = edge.record;
  std::priority_queue<std::pair<Bytes, EdgeId>> ready;
  for (const EdgeId edge : graph.Edges()) {
    Step& step = steps[Index(edge)];
    for (const NodeId input : graph.Inputs(edge)) {
      if (graph.Producer(input) == kNone<EdgeId>) continue;
      steps[Index(graph.Producer(input))].consumers.push_back(edge);
      ++step.unbuilt_inputs;
    }
    if (step.unbuilt_inputs == 0) ready.emplace(step.record.peak, edge);
  }

  using Ending = std::pair<Seconds, EdgeId>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> running;
  Seconds now{};
  Bytes used;
  Bytes most;
  while (!ready.empty() || !running.empty()) {
    if (!ready.empty() && std::cmp_less(running.size(), processors)) {
      const auto [peak, edge] = ready.top();
      ready.pop();
      running.emplace(now + steps[Index(edge)].record.duration, edge);
      most = std::max(most, used += peak);
      continue;
    }
    now = running.top().first;
    const Step& done = steps[Index(running.top().second)];
    running.pop();
    used -= done.record.peak;
    for (const EdgeId edge : done.consumers) {
      Step& next = steps[Index(edge)];
      if (--next.unbuilt_inputs == 0) ready.emplace(next.record.peak, edge);
    }
  }
  return most;
}

}  // namespace

void SurveyLimit(const MemorySettings& settings, MemorySurvey& survey) {
  Sensor sensor;
  const MemoryReading reading = sensor.Read();
  survey.sensed = sensor.Describe();
  survey.processors = std::max(1, static_cast<int>(std::ceil(UsableCpus())));
  if (reading.limit_kind != LimitKind::kUnknown) {
    survey.limit = reading.limit;
    survey.available = std::max(reading.headroom, Bytes());
    survey.limit_source =
        reading.limit_kind == LimitKind::kMachine ? "this machine's memory" : reading.limit_file;
  }
  const Bytes budget = Quota{Bytes(settings.budget.bytes), settings.budget.share}.Of(survey.limit);
  if (budget > Bytes() && budget <= reading.limit) {
    survey.limit = budget;
    survey.available = std::clamp(reading.headroom, Bytes(), budget);
    survey.limit_source = settings.budget_origin;
  }
}

Result<std::vector<EdgeId>> EdgesToSurvey(const Workspace& workspace,
                                          std::span<const std::string> names) {
  const Graph& graph = workspace.graph();
  ASSIGN_OR_RETURN(std::vector<NodeId> targets, FindTargets(workspace, names));
  if (names.empty()) {
    for (const LogEntry& entry : workspace.build_log().entries()) {
      const NodeId node = graph.Find(entry.output);
      if (node != kNone<NodeId> && entry.peak()) targets.push_back(node);
    }
  }
  return EdgesNeededBy(graph, targets);
}

Result<MemorySurvey> SurveyMemory(const Workspace& workspace, std::span<const EdgeId> edges,
                                  const MemorySettings& settings) {
  const Graph& graph = workspace.graph();
  ASSIGN_OR_RETURN(KnownSizes sizes, KnownSizes::Load(workspace, settings.profile));

  MemorySurvey survey;
  SurveyLimit(settings, survey);
  for (const EdgeId edge : edges) {
    if (graph.IsPhony(edge)) continue;
    ASSIGN_OR_RETURN(const std::string command, graph.Evaluate(edge, Key::kCommand));
    const JobIdentity job = sizes.Identify(edge, command);
    const std::optional<KnownSize> known = sizes.FindOrLowerBound(job);
    if (!known) {
      ++survey.unmeasured_edges;
      continue;
    }
    survey.edges.push_back(
        {edge, job.output, ReadCommand(command).kind, known->record, known->source});
    if (known->record.lower_bound) ++survey.lower_bound_edges;
    survey.profile.Add(job, known->record);
    survey.least = std::max(survey.least, known->record.peak);
  }
  std::stable_sort(
      survey.edges.begin(), survey.edges.end(),
      [](const MeasuredEdge& a, const MeasuredEdge& b) { return a.record.peak > b.record.peak; });
  survey.kinds = TotalsByKind(survey.edges);
  survey.ample = std::max(survey.least, PeakOfReplay(graph, survey.edges, survey.processors));
  return survey;
}

}  // namespace headroom
