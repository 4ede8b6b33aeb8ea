#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/arena.h"
#include "base/result.h"
#include "ninja/graph/tables.h"

namespace headroom {

struct Pool {
  std::string_view name;
  uint32_t depth = 0;  // Zero is unlimited.
  std::optional<Quota> memory;
};

// What a dyndep file says of one edge.
struct DyndepAddition {
  EdgeId edge;
  std::vector<NodeId> outputs;
  std::vector<NodeId> inputs;
  bool restat = false;
};

// The build graph: the manifest's read-only tables, plus the paths and dyndep information found
// later. It holds no build state. The views and spans it returns last as long as it does.
class Graph {
 public:
  using Nodes = std::span<const NodeId>;

  explicit Graph(GraphTables tables) : tables_(std::move(tables)) {}

  const GraphTables& tables() const { return tables_; }
  std::string_view BuildDir() const { return tables_.LookUp(kTopScope, Key::kBuildDir); }

  // Nodes. Their number grows as paths are discovered.
  uint32_t node_count() const { return tables_.nodes.size() + discovered_paths_.size(); }
  std::string_view Path(NodeId node) const {
    return tables_.nodes.Has(node) ? tables_.View(tables_.nodes[node].path)
                                   : discovered_paths_[Index(node) - tables_.nodes.size()];
  }
  NodeId Find(std::string_view canonical_path) const;  // kNone if it is unknown.
  NodeId Intern(std::string_view canonical_path);
  EdgeId Producer(NodeId node) const {  // kNone for a source.
    const EdgeId edge = tables_.nodes.Has(node) ? tables_.nodes[node].producer : kNone<EdgeId>;
    return edge != kNone<EdgeId> || dyndep_producers_.empty() ? edge : DyndepProducer(node);
  }
  // Whether the manifest names it, so that it may not simply be missing.
  bool IsRequired(NodeId node) const { return tables_.nodes.Has(node); }

  // These search the whole graph. An edge is listed once for each time it names the node.
  std::vector<EdgeId> Consumers(NodeId node) const;
  std::vector<EdgeId> ValidatedEdges(NodeId validation) const;
  std::vector<bool> ConsumedNodes() const;  // By node index: is it any edge's input?
  Result<std::vector<NodeId>> Roots() const;
  Result<std::vector<NodeId>> DefaultTargets() const;

  // Edges, in manifest order. Their paths include what dyndep files have added so far, but not
  // what depfiles and the deps log say.
  uint32_t edge_count() const { return tables_.edges.size(); }
  IdRange<EdgeId> Edges() const { return IdRange<EdgeId>(edge_count()); }
  Links LinksOf(EdgeId edge) const {
    const Extension* const extension = FindExtension(edge);
    return extension != nullptr ? extension->links : tables_.LinksOf(tables_.edges[edge]);
  }
  Nodes Outputs(EdgeId edge) const { return LinksOf(edge).Outputs(); }  // Never empty.
  Nodes Inputs(EdgeId edge) const { return LinksOf(edge).Inputs(); }    // Order-only too.
  Nodes Validations(EdgeId edge) const { return LinksOf(edge).Validations(); }

  RuleId RuleOf(EdgeId edge) const { return tables_.edges[edge].rule; }
  PoolId PoolOf(EdgeId edge) const { return tables_.edges[edge].pool; }
  bool IsPhony(EdgeId edge) const { return RuleOf(edge) == kPhonyRule; }
  bool UsesConsole(EdgeId edge) const { return PoolOf(edge) == kConsolePool; }
  bool IsGenerator(EdgeId edge) const { return HasFlag(edge, EdgeRow::kGenerator); }
  bool HasDeps(EdgeId edge) const { return HasFlag(edge, EdgeRow::kHasDeps); }
  bool HasDepfile(EdgeId edge) const { return HasFlag(edge, EdgeRow::kHasDepfile); }
  bool IsRestat(EdgeId edge) const;
  uint64_t CommandHash(EdgeId edge) const { return tables_.edges[edge].command_hash; }

  // The value of a variable for an edge. kDepfile, kRspfile and kDyndep come as file names, with
  // no shell quoting. Fails, fatally, if rule keys form a cycle or the value is over the limit.
  Result<std::string> Evaluate(EdgeId edge, Key key) const;
  // Fails as Evaluate would on the keys behind the flags and hash above, which are then unset.
  Result<> CheckExpandable(EdgeId edge) const;

  // Rules, of all scopes.
  IdRange<RuleId> Rules() const { return IdRange<RuleId>(tables_.rules.size()); }
  std::string_view RuleName(RuleId rule) const { return tables_.View(tables_.rules[rule].name); }
  bool IsTopLevel(RuleId rule) const { return tables_.rules[rule].scope == kTopScope; }
  // The key's text with variables written as "${name}"; nullopt if the rule does not set it.
  std::optional<std::string> Unexpanded(RuleId rule, Key key) const;

  // Pools, beginning with kDefaultPool and kConsolePool.
  uint32_t pool_count() const { return tables_.pools.size(); }
  IdRange<PoolId> Pools() const { return IdRange<PoolId>(pool_count()); }
  Pool GetPool(PoolId pool) const;

  // Dyndep. See LoadDyndepFile.
  bool UsesDyndep() const { return !tables_.dyndep_edges.empty(); }
  NodeId DyndepFile(EdgeId edge) const { return tables_.edges[edge].dyndep; }  // Or kNone.
  std::span<const EdgeId> EdgesBoundTo(NodeId dyndep_file) const;
  // Whether `node`, which may be kNone, is a dyndep file that has not been loaded.
  bool IsPendingDyndep(NodeId node) const {
    return UsesDyndep() && !EdgesBoundTo(node).empty() && !loaded_dyndeps_.contains(node);
  }
  void MarkDyndepLoaded(NodeId node) { loaded_dyndeps_.insert(node); }
  Result<> Extend(const DyndepAddition& addition);

 private:
  struct Extension {
    Links links;
    bool restat;
  };

  bool HasFlag(EdgeId edge, EdgeRow::Flag flag) const {
    return (tables_.edges[edge].flags & flag) != 0;
  }
  const Extension* FindExtension(EdgeId edge) const {
    if (DyndepFile(edge) == kNone<NodeId>) return nullptr;
    const auto found = extensions_.find(edge);
    return found == extensions_.end() ? nullptr : &found->second;
  }
  NodeId Find(std::string_view path, uint64_t hash) const;
  EdgeId DyndepProducer(NodeId node) const;

  GraphTables tables_;

  Arena<char> discovered_text_;
  Table<std::string_view> discovered_paths_;
  HashIndex<NodeId> discovered_by_path_;

  Arena<NodeId> extended_links_;
  std::unordered_map<EdgeId, Extension> extensions_;
  std::unordered_map<NodeId, EdgeId> dyndep_producers_;
  std::unordered_set<NodeId> loaded_dyndeps_;
};

}  // namespace headroom
