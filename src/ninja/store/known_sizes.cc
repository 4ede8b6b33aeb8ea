#include "ninja/store/known_sizes.h"

#include <algorithm>
#include <unordered_set>

#include "base/path.h"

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
  const std::optional<JobRecord> own = history_.Find(job);
  const std::optional<JobRecord> shipped = Shipped().Find(job);
  if (own && BeatsShipped(*own, shipped)) return KnownSize{*own, "history"};
  if (shipped) return KnownSize{*shipped, "profile"};
  return std::nullopt;
}

// A generator's inputs count too, since a package's top may hold nothing but its CMakeLists.txt.
const ShippedProfiles& KnownSizes::Shipped() {
  if (shipped_) return *shipped_;
  ShippedProfiles& shipped = shipped_.emplace();
  const Graph& graph = workspace_->graph();
  std::unordered_set<std::string_view> folders;
  for (const EdgeId edge : graph.Edges()) {
    if (graph.IsPhony(edge)) continue;
    for (const NodeId input : graph.Inputs(edge)) {
      const std::string_view path = graph.Path(input);
      const bool is_source = graph.Producer(input) == kNone<EdgeId> || graph.IsGenerator(edge);
      if (is_source && folders.insert(ParentPath(path)).second) {
        shipped.SearchAround({.build_directory = build_directory_, .input = path});
      }
      if (!graph.IsGenerator(edge)) break;
    }
  }
  shipped.SearchAround({.build_directory = build_directory_});
  return shipped;
}

std::optional<KnownSize> KnownSizes::FindOrLowerBound(const JobIdentity& job) {
  std::optional<KnownSize> known = Find(job);
  if (!known || known->source == "history") return known;
  const std::optional<JobRecord> last = history_.Find(job);
  if (last && last->lower_bound && last->peak > known->record.peak) known = {*last, "history"};
  return known;
}

}  // namespace headroom
