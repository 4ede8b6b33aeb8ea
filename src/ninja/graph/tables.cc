#include "ninja/graph/tables.h"

#include <algorithm>

#include "base/hash.h"

namespace headroom {
namespace {

template <class Rows, class Predicate>
bool AllRows(const Rows& rows, Predicate predicate) {
  return std::all_of(rows.begin(), rows.end(), predicate);
}

bool IsSoundEdge(const GraphTables& t, const EdgeRow& edge) {
  const LinkCounts& n = edge.counts;
  const uint64_t outputs = uint64_t{n.explicit_outputs} + n.implicit_outputs;
  const uint64_t end = outputs + edge.first_link + n.explicit_inputs + n.implicit_inputs +
                       n.order_only_inputs + n.validations;
  return outputs > 0 && end <= t.links.size() && t.rules.Has(edge.rule) &&
         t.scope_parents.Has(edge.scope) && t.pools.Has(edge.pool) &&
         t.bindings.Has(edge.bindings) &&
         (edge.dyndep == kNone<NodeId> || t.nodes.Has(edge.dyndep));
}

// Each scope comes after its parent, so that walking up ends.
bool AreSoundScopes(const Table<ScopeId, ScopeId>& parents) {
  for (uint32_t scope = 1; scope < parents.size(); ++scope) {
    if (Index(parents[ScopeId(scope)]) >= scope) return false;
  }
  return !parents.empty() && parents[kTopScope] == kNone<ScopeId>;
}

}  // namespace

NodeId GraphTables::FindNode(std::string_view path, uint64_t path_hash) const {
  return nodes_by_path.Find(path_hash, [&](NodeId node) { return View(nodes[node].path) == path; });
}

uint64_t GraphTables::VariableHash(ScopeId scope, Key key) {
  return HashPair(Index(scope), Index(key));
}

uint32_t GraphTables::FindVariable(ScopeId scope, Key key) const {
  return variables_by_name.Find(VariableHash(scope, key), [&](uint32_t row) {
    return variables[row].scope == scope && variables[row].binding.key == key;
  });
}

std::optional<std::string_view> GraphTables::FindBinding(Range edge_bindings, Key key) const {
  const std::span<const Binding> rows = bindings[edge_bindings];
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {  // The last assignment wins.
    if (row->key == key) return View(row->value);
  }
  return std::nullopt;
}

std::string_view GraphTables::LookUp(ScopeId scope, Key key) const {
  for (; scope != kNone<ScopeId>; scope = scope_parents[scope]) {
    const uint32_t row = FindVariable(scope, key);
    if (row != kNone<uint32_t>) return View(variables[row].binding.value);
  }
  return {};
}

bool GraphTables::IsSound() const {
  const auto is_text = [this](Text range) { return text.Has(range); };
  const auto is_node = [this](NodeId node) { return nodes.Has(node); };
  const auto is_node_row = [&](const NodeRow& node) {
    return is_text(node.path) && (node.producer == kNone<EdgeId> || edges.Has(node.producer));
  };
  const auto is_rule = [&](const RuleRow& rule) {
    return is_text(rule.name) && AllRows(rule.pieces, [&](Range r) { return pieces.Has(r); });
  };
  const auto is_piece = [&](const Piece& piece) {
    return is_text(piece.literal) &&
           (piece.variable == kNone<Key> || key_names.Has(piece.variable));
  };
  return pools.Has(kConsolePool) && AreSoundScopes(scope_parents) &&
         nodes_by_path.IsSound(nodes.size()) && variables_by_name.IsSound(variables.size()) &&
         AllRows(key_names, is_text) && AllRows(warnings, is_text) && AllRows(links, is_node) &&
         AllRows(defaults, is_node) && AllRows(nodes, is_node_row) && AllRows(rules, is_rule) &&
         AllRows(pieces, is_piece) &&
         AllRows(edges, [&](const EdgeRow& edge) { return IsSoundEdge(*this, edge); }) &&
         AllRows(bindings, [&](const Binding& binding) { return is_text(binding.value); }) &&
         AllRows(variables, [&](const ScopeVariable& v) { return is_text(v.binding.value); }) &&
         AllRows(pools, [&](const PoolRow& pool) { return is_text(pool.name); }) &&
         AllRows(dyndep_edges, [&](EdgeId edge) { return edges.Has(edge); });
}

}  // namespace headroom
