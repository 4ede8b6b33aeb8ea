#include "ninja/build/memory_catalog.h"

#include <algorithm>

#include "base/text.h"

namespace headroom {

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
      if (Contains(AbsolutePathOf(workspace.directory()), "/CMakeFiles/")) continue;
      return Error{Concat(setting.origin, ": unknown pool name '", setting.pool, "'")};
    }
    quotas[found - names.begin()] = {Bytes(setting.amount.bytes), setting.amount.share};
  }
  return quotas;
}

JobFacts MemoryCatalog::Describe(EdgeId edge) {
  if (!plan_.WillRunCommand(edge)) return {.phony = true};
  const std::string command = Variable(edge, Key::kCommand);
  JobFacts facts{.traits = ReadCommand(command),
                 .pinned = graph_.UsesConsole(edge) || !Variable(edge, Key::kNoRestart).empty(),
                 .generator = graph_.IsGenerator(edge),
                 .pool = graph_.PoolOf(edge)};

  if (const std::string size = Variable(edge, Key::kMemory); !Trim(size).empty()) {
    const Result<Bytes> declared = ParseBytes(size);
    if (declared.ok()) {
      facts.declared = *declared;
    } else if (!error_) {
      error_ = Error{Concat("ninja_memory of '", OutputOf(edge), "': ", declared.error().message)};
    }
  }
  if (const std::optional<KnownSize> known = sizes_.Find(sizes_.Identify(edge, command))) {
    const JobRecord& record = known->record;
    (record.lower_bound ? facts.at_least : facts.learned) =
        Footprint{.peak = record.peak,
                  .duration = record.duration,
                  .mean_share = record.mean_share,
                  .threads = std::max(record.nvcc_threads, 1)};
  }
  return facts;
}

void MemoryCatalog::ListReady(std::vector<EdgeId>& edges) {
  edges.clear();
  for (const EdgeId edge : plan_.ready()) edges.push_back(edge);
}

void MemoryCatalog::Remember(EdgeId edge, std::string_view command, const JobRecord& record) {
  sizes_.Remember(sizes_.Identify(edge, command), record);
}

// The build loop reports a value that cannot be expanded, when the edge's turn comes.
std::string MemoryCatalog::Variable(EdgeId edge, Key key) const {
  Result<std::string> value = graph_.Evaluate(edge, key);
  return value.ok() ? *std::move(value) : "";
}

}  // namespace headroom
