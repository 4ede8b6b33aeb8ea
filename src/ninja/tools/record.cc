#include "ninja/tools/record.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "base/wording.h"
#include "ninja/store/known_sizes.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/memory_survey.h"
#include "ninja/tools/messages.h"
#include "platform/cpus.h"
#include "simulator/measured.h"
#include "toolchain/outline.h"

namespace headroom {
namespace {

constexpr std::string_view kRecordUsage = R"(usage: ninja -t record FILE [targets]

Writes the jobs that have been built here, what each waits for, and its memory over time, for
'ninja -t simulate --recording FILE'. It names their tools, and holds no command.
"-" prints it.
)";

// An edge that is no job is replaced by the jobs behind it. With more than this many it stays, as a
// job of no length, or the file would grow with the square of the build.
constexpr size_t kMostJobsBehindPhony = 64;

struct LinkedJob {
  sim::RecordedJob job;
  std::set<EdgeId> after;
};

sim::Recording InManifestOrder(const Graph& graph, std::map<EdgeId, LinkedJob> jobs) {
  sim::Recording recording;
  std::unordered_map<EdgeId, uint32_t> indexes;
  for (const auto& [edge, linked] : jobs) indexes.emplace(edge, indexes.size());
  for (auto& [edge, linked] : jobs) {
    sim::RecordedJob& job = recording.jobs.emplace_back(std::move(linked.job));
    for (const EdgeId input : linked.after) job.after.push_back(indexes[input]);
    if (const Pool pool = graph.GetPool(graph.PoolOf(edge)); pool.depth > 0) {
      job.pool = pool.name;
      recording.pools[job.pool] = static_cast<int>(pool.depth);
    }
  }
  return recording;
}

}  // namespace

Result<sim::Recording> RecordBuild(const Workspace& workspace, std::span<const std::string> targets,
                                   const MemorySettings& settings) {
  const Graph& graph = workspace.graph();
  ASSIGN_OR_RETURN(const auto edges, EdgesToSurvey(workspace, targets));
  ASSIGN_OR_RETURN(KnownSizes sizes, KnownSizes::Load(workspace, settings.profile));
  const int cores = static_cast<int>(std::ceil(UsableCpus()));
  std::map<EdgeId, LinkedJob> jobs;
  std::unordered_map<EdgeId, std::set<EdgeId>> stands_for;
  int unmeasured = 0;
  for (const EdgeId edge : edges) {
    std::set<EdgeId> after;
    for (const NodeId input : graph.Inputs(edge)) {
      const auto found = stands_for.find(graph.Producer(input));
      if (found != stands_for.end()) after.insert(found->second.begin(), found->second.end());
    }
    ASSIGN_OR_RETURN(const std::string command, graph.Evaluate(edge, Key::kCommand));
    const JobIdentity job = sizes.Identify(edge, command);
    const std::optional<KnownSize> known = graph.IsPhony(edge) ? std::nullopt : sizes.Find(job);
    const bool measured = known && !known->record.lower_bound;
    unmeasured += measured || graph.IsPhony(edge) ? 0 : 1;
    if (!measured && after.size() <= kMostJobsBehindPhony) {
      stands_for[edge] = std::move(after);
      continue;
    }
    stands_for[edge] = {edge};
    sim::RecordedJob recorded{.output = std::string(job.output), .curve = {{}}};
    if (measured) {
      recorded = sim::JobAsAsked(job.output, OutlineOf(ReadCommand(command)), known->record, cores);
      recorded.input_size = sizes.OfSource(job);
    }
    jobs[edge] = {std::move(recorded), std::move(after)};
  }
  if (jobs.empty()) return Error{"no job has been measured yet; build once with this ninja"};
  if (unmeasured > 0) {
    PrintWarning(Concat("leaving out ", Counted(unmeasured, "job"), " not yet measured"));
  }
  return InManifestOrder(graph, std::move(jobs));
}

Result<int> RunRecord(Workspace& workspace, const ToolRequest& request) {
  const auto arguments = ParseToolArguments("record", request.arguments, {}, kRecordUsage);
  if (!arguments) return 1;
  if (arguments->operands.empty()) return Error{"-t record needs the name of a file to write"};
  const std::string& path = arguments->operands[0];
  // Most tools take only targets, so this slip is an easy one.
  if (workspace.graph().Find(path) != kNone<NodeId> || path == request.manifest) {
    return Error{Concat("'", path, "' is part of the build; name another file to write")};
  }
  ASSIGN_OR_RETURN(
      const sim::Recording recording,
      RecordBuild(workspace, std::span(arguments->operands).subspan(1), *request.memory));
  if (path == "-") {
    Print(sim::FormatRecording(recording));
    return 0;
  }
  RETURN_IF_ERROR(workspace.directory().Write(path, sim::FormatRecording(recording)));
  Print(Concat("ninja: wrote ", Counted(recording.jobs.size(), "job"), " to ",
               path.starts_with('/') ? "" : AbsolutePathOf(workspace.directory()) + '/', path,
               '\n'));
  return 0;
}

}  // namespace headroom
