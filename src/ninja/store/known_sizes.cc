#include "ninja/store/known_sizes.h"

#include <algorithm>

namespace headroom {
namespace {

std::optional<JobRecord> RecordFromLog(const LogEntry* entry) {
  const std::optional<Bytes> peak = entry != nullptr ? entry->peak() : std::nullopt;
  if (!peak || *peak <= Bytes()) return std::nullopt;
  JobRecord record{.peak = *peak};
  record.duration = std::max<Seconds>(0s, 1ms * (int64_t{entry->end_ms} - entry->start_ms));
  if (const auto work_ms = entry->work_ms()) record.duration = 1ms * *work_ms;
  if (const auto mean = entry->mean()) record.mean_share = std::min(*mean / *peak, 1.0);
  record.threads = entry->threads().value_or(0);
  record.guarded = entry->guarded();
  record.spread = std::min(entry->spread_percent().value_or(0), 100) / 100.0;
  record.curve = Curve::Parse(entry->curve()).value_or(Curve());
  return record;
}

}  // namespace

Result<KnownSizes> KnownSizes::Load(const Workspace& workspace, const std::string& profile) {
  KnownSizes sizes(workspace);
  if (!profile.empty()) {
    ASSIGN_OR_RETURN(sizes.profile_, Profile::Load(workspace.directory().fd(), profile));
  }
  return sizes;
}

JobIdentity KnownSizes::Identify(EdgeId edge, std::string_view command) const {
  const Graph& graph = workspace_->graph();
  const Graph::Nodes inputs = graph.Inputs(edge);
  return {build_directory_, graph.Path(graph.Outputs(edge)[0]),
          inputs.empty() ? "" : graph.Path(inputs[0]), command};
}

Bytes KnownSizes::OfSource(const JobIdentity& job) const {
  const Result<std::optional<FileInfo>> info = workspace_->directory().Stat(job.input);
  return info.ok() && *info ? Bytes(static_cast<int64_t>((*info)->size)) : Bytes();
}

std::optional<KnownSize> KnownSizes::Find(const JobIdentity& job) {
  if (const auto record = RecordFromLog(workspace_->build_log().Find(job.output))) {
    return KnownSize{*record, "log"};
  }
  if (const auto record = profile_.Find(job)) return KnownSize{*record, "profile"};
  if (const auto record = history_.Find(job)) return KnownSize{*record, "history"};
  return std::nullopt;
}

std::optional<KnownSize> KnownSizes::FindOrLowerBound(const JobIdentity& job) {
  std::optional<KnownSize> known = Find(job);
  if (!known || known->source == "history") return known;
  const std::optional<JobRecord> last = history_.Find(job);
  if (last && last->lower_bound && last->peak > known->record.peak) known = {*last, "history"};
  return known;
}

}  // namespace headroom
