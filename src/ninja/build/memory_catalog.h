// Gathers what is known of each job for the policy, and keeps what the policy learns.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/memory_events.h"
#include "governor/backlog.h"
#include "ninja/plan/plan.h"
#include "ninja/store/known_sizes.h"

namespace headroom {

// The memory limit of each pool, by PoolId. A setting wins over the manifest.
Result<std::vector<Quota>> PoolQuotas(const Workspace& workspace,
                                      std::span<const PoolMemory> settings);

class MemoryCatalog final : public Catalog {
 public:
  MemoryCatalog(const Graph& graph, const Plan& plan, KnownSizes sizes)
      : graph_(graph), plan_(plan), sizes_(std::move(sizes)) {}

  JobFacts Describe(EdgeId edge) override;
  std::vector<EdgeId> Dependents(EdgeId edge) override { return plan_.Dependents(edge); }
  void ListReady(std::vector<EdgeId>& edges) override;
  size_t CountReady() override { return plan_.ready().size(); }

  // The first bad `ninja_memory` that Describe met.
  const std::optional<Error>& error() const { return error_; }

  std::string_view OutputOf(EdgeId edge) const { return graph_.Path(graph_.Outputs(edge)[0]); }

  void Remember(EdgeId edge, std::string_view command, const JobRecord& record);

 private:
  std::string Variable(EdgeId edge, Key key) const;

  const Graph& graph_;
  const Plan& plan_;
  KnownSizes sizes_;
  std::optional<Error> error_;
};

}  // namespace headroom
