#include "ninja/build/edge_jobs.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "host/real_machine.h"
#include "toolchain/outline.h"

namespace headroom {
namespace {

Result<JobSpec> DescribeEdge(const Graph& graph, const Surroundings& around, KnownSizes& sizes,
                             EdgeId edge) {
  // The build loop reports a value that cannot be expanded, when the edge's turn comes.
  const auto variable = [&](Key key) {
    Result<std::string> value = graph.Evaluate(edge, key);
    return value.ok() ? *std::move(value) : "";
  };
  const std::string command = variable(Key::kCommand);
  JobSpec spec{.name = graph.Path(graph.Outputs(edge)[0]),
               .traits = ReadCommand(command, around),
               .handling = !variable(Key::kNoRestart).empty() ? Handling::kHandsOff
                           : graph.UsesConsole(edge)          ? Handling::kPause
                           : graph.IsGenerator(edge)          ? Handling::kRerun
                                                              : Handling::kEvict,
               .pool = graph.PoolOf(edge)};
  if (const std::string size = variable(Key::kMemory); !Trim(size).empty()) {
    const Result<Bytes> declared = ParseBytes(size);
    if (!declared.ok()) {
      return Error{Concat("ninja_memory of '", spec.name, "': ", declared.error().message)};
    }
    spec.declared = *declared;
  }
  const JobIdentity identity = sizes.Identify(edge, command);
  if (const auto known = sizes.Find(identity)) spec.known = known->record;
  if (spec.traits.role == Role::kCompile) spec.source_size = sizes.OfSource(identity);
  return spec;
}

}  // namespace

Result<std::vector<Quota>> PoolQuotas(const Workspace& workspace,
                                      std::span<const PoolMemory> settings) {
  const Graph& graph = workspace.graph();
  std::vector<Quota> quotas;
  std::vector<std::string_view> names;
  for (const PoolId id : graph.Pools()) {
    const Pool pool = graph.GetPool(id);
    quotas.push_back(pool.memory.value_or(Quota{}));
    names.push_back(pool.name);
  }
  for (const PoolMemory& setting : settings) {
    const auto found = std::find(names.begin(), names.end(), setting.pool);
    if (found == names.end()) {
      // CMake's try_compile projects inherit the variable, but not the pools.
      if (setting.may_be_absent ||
          Contains(AbsolutePathOf(workspace.directory()), "/CMakeFiles/")) {
        continue;
      }
      return Error{Concat(setting.origin, ": unknown pool name '", setting.pool, "'")};
    }
    quotas[found - names.begin()] = {Bytes(setting.amount.bytes), setting.amount.share};
  }
  return quotas;
}

Result<> AddJobs(const Workspace& workspace, const Plan& plan, KnownSizes& sizes,
                 std::span<const EdgeId> edges, Governor& governor) {
  const Surroundings around = SurroundingsIn(workspace.directory());
  const Tuning tuning;
  std::unordered_map<EdgeId, Seconds> chains;  // From the start of each edge to the build's end.
  for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
    Seconds chain{};
    for (const EdgeId next : plan.Dependents(*edge)) chain = std::max(chain, chains[next]);
    if (plan.WillRunCommand(*edge)) {
      ASSIGN_OR_RETURN(JobSpec spec, DescribeEdge(workspace.graph(), around, sizes, *edge));
      spec.holds_up = chain;
      chain += LikelyDuration(tuning, spec);
      governor.Add(JobOf(*edge), std::move(spec));
    }
    chains[*edge] = chain;
  }
  return {};
}

JobFacts FactsOfEdge(const Graph& graph, const KnownSizes& sizes, EdgeId edge) {
  constexpr size_t kMostPhonies = 2000;  // Bounds the time that a report can cost a build.
  const Result<std::string> evaluated = graph.Evaluate(edge, Key::kCommand);
  const std::string command = evaluated.ok() ? *evaluated : "";
  JobFacts facts{Profile::NameOf(sizes.Identify(edge, command)), OutlineOf(ReadCommand(command))};
  std::unordered_set<EdgeId> seen = {kNone<EdgeId>};
  std::vector<EdgeId> behind = {edge};
  for (size_t i = 0; i < std::min(behind.size(), kMostPhonies); ++i) {
    for (const NodeId input : graph.Inputs(behind[i])) {
      const EdgeId producer = graph.Producer(input);
      if (!seen.insert(producer).second) continue;
      graph.IsPhony(producer) ? behind.push_back(producer) : facts.after.push_back(Index(producer));
    }
  }
  return facts;
}

}  // namespace headroom
