#include "ninja/store/known_sizes.h"

#include <algorithm>

namespace headroom {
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
  const LogEntry* const entry = workspace_->build_log().Find(job.output);
  if (const auto record = entry != nullptr ? entry->record() : std::nullopt) {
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
