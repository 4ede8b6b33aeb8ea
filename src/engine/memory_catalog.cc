#include "engine/memory_catalog.h"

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

MemoryCatalog::MemoryCatalog(const Workspace& workspace, const Plan& plan, Profile profile)
    : graph_(workspace.graph()),
      log_(workspace.build_log()),
      plan_(plan),
      profile_(std::move(profile)),
      history_(History::ForThisUser()),
      build_directory_(AbsolutePathOf(workspace.directory())) {}

JobFacts MemoryCatalog::Describe(EdgeId edge) {
  if (!plan_.WillRunCommand(edge)) return {.phony = true};
  const std::string command = Variable(edge, Key::kCommand);
  JobFacts facts{.traits = ReadCommand(command),
                 .pinned = graph_.UsesConsole(edge) || !Variable(edge, Key::kNoRestart).empty(),
                 .generator = graph_.IsGenerator(edge),
                 .pool = graph_.PoolOf(edge),
                 .learned = FromLog(edge)};

  if (const std::string size = Variable(edge, Key::kMemory); !Trim(size).empty()) {
    const Result<Bytes> declared = ParseBytes(size);
    if (declared.ok()) {
      facts.declared = *declared;
    } else if (!error_) {
      error_ = Error{Concat("ninja_memory of '", OutputOf(edge), "': ", declared.error().message)};
    }
  }
  if (facts.learned) return facts;

  const JobIdentity identity = IdentifyJob(graph_, edge, build_directory_, command);
  std::optional<JobRecord> record = profile_.Find(identity);
  if (!record) record = history_.Find(identity);
  if (record) {
    (record->lower_bound ? facts.at_least : facts.learned) =
        Footprint{.peak = record->peak,
                  .duration = record->duration,
                  .mean_share = record->mean_share,
                  .threads = std::max(record->nvcc_threads, 1)};
  }
  return facts;
}

void MemoryCatalog::ListReady(std::vector<EdgeId>& edges) {
  edges.clear();
  for (const EdgeId edge : plan_.ready()) edges.push_back(edge);
}

void MemoryCatalog::Remember(EdgeId edge, std::string_view command, const JobRecord& record) {
  history_.Record(IdentifyJob(graph_, edge, build_directory_, command), record);
}

// The build loop reports a value that cannot be expanded, when the edge's turn comes.
std::string MemoryCatalog::Variable(EdgeId edge, Key key) const {
  Result<std::string> value = graph_.Evaluate(edge, key);
  return value.ok() ? *std::move(value) : "";
}

std::optional<Footprint> MemoryCatalog::FromLog(EdgeId edge) const {
  const LogEntry* const entry = log_.Find(OutputOf(edge));
  const std::optional<Bytes> peak = entry != nullptr ? entry->peak() : std::nullopt;
  if (!peak || *peak <= Bytes()) return std::nullopt;
  const double elapsed_ms = static_cast<double>(entry->end_ms) - entry->start_ms;
  return Footprint{.peak = *peak,
                   .duration = 1ms * (entry->work_ms() ? *entry->work_ms() : elapsed_ms),
                   .mean_share = std::min(entry->mean().value_or(Bytes()) / *peak, 1.0),
                   .threads = std::max(entry->threads().value_or(1), 1)};
}

}  // namespace headroom
