#include "ninja/graph/graph.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "ninja/graph/expand.h"

namespace headroom {

NodeId Graph::Find(std::string_view path, uint64_t hash) const {
  const NodeId node = tables_.FindNode(path, hash);
  if (node != kNone<NodeId>) return node;
  return discovered_by_path_.Find(hash, [&](NodeId id) { return Path(id) == path; });
}

NodeId Graph::Find(std::string_view canonical_path) const {
  return Find(canonical_path, Hash(canonical_path));
}

NodeId Graph::Intern(std::string_view canonical_path) {
  const uint64_t hash = Hash(canonical_path);
  NodeId node = Find(canonical_path, hash);
  if (node == kNone<NodeId>) {
    node = NodeId(node_count());
    discovered_paths_.Add(CopyText(discovered_text_, canonical_path));
    discovered_by_path_.Insert(hash, node);
  }
  return node;
}

EdgeId Graph::DyndepProducer(NodeId node) const {
  const auto found = dyndep_producers_.find(node);
  return found == dyndep_producers_.end() ? kNone<EdgeId> : found->second;
}

std::vector<EdgeId> Graph::Consumers(NodeId node) const {
  std::vector<EdgeId> consumers;
  std::vector<EdgeId> through_dyndep;
  for (const EdgeId edge : Edges()) {
    const auto count_in = [node](Nodes nodes) {
      return std::count(nodes.begin(), nodes.end(), node);
    };
    const Links named = tables_.LinksOf(tables_.edges[edge]);
    const auto times_named = count_in(named.Inputs());
    consumers.insert(consumers.end(), times_named, edge);
    if (named.Outputs().front() == node) {
      consumers.insert(consumers.end(), tables_.edges[edge].dropped_self_inputs, edge);
    }
    if (FindExtension(edge) != nullptr) {
      through_dyndep.insert(through_dyndep.end(), count_in(Inputs(edge)) - times_named, edge);
    }
  }
  consumers.insert(consumers.end(), through_dyndep.begin(), through_dyndep.end());
  return consumers;
}

std::vector<EdgeId> Graph::ValidatedEdges(NodeId validation) const {
  std::vector<EdgeId> edges;
  for (const EdgeId edge : Edges()) {
    for (const NodeId node : Validations(edge)) {
      if (node == validation) edges.push_back(edge);
    }
  }
  return edges;
}

std::vector<bool> Graph::ConsumedNodes() const {
  std::vector<bool> consumed(node_count());
  for (const EdgeId edge : Edges()) {
    for (const NodeId input : Inputs(edge)) consumed[Index(input)] = true;
    if (tables_.edges[edge].dropped_self_inputs != 0) consumed[Index(Outputs(edge).front())] = true;
  }
  return consumed;
}

Result<std::vector<NodeId>> Graph::Roots() const {
  const std::vector<bool> consumed = ConsumedNodes();
  std::vector<NodeId> roots;
  for (const EdgeId edge : Edges()) {
    for (const NodeId output : Outputs(edge)) {
      if (!consumed[Index(output)]) roots.push_back(output);
    }
  }
  if (roots.empty() && edge_count() > 0) {
    return Error{"could not determine root nodes of build graph"};
  }
  return roots;
}

Result<std::vector<NodeId>> Graph::DefaultTargets() const {
  if (tables_.defaults.empty()) return Roots();
  return std::vector<NodeId>(tables_.defaults.begin(), tables_.defaults.end());
}

bool Graph::IsRestat(EdgeId edge) const {
  const Extension* const extension = FindExtension(edge);
  return HasFlag(edge, EdgeRow::kRestat) || (extension != nullptr && extension->restat);
}

Result<std::string> Graph::Evaluate(EdgeId edge, Key key) const {
  std::string value;
  RETURN_IF_ERROR(Expand(tables_, tables_.edges[edge], key, value));
  return value;
}

Result<> Graph::CheckExpandable(EdgeId edge) const {
  if (!HasFlag(edge, EdgeRow::kUnexpandable)) return {};
  EdgeRow copy = tables_.edges[edge];
  std::string scratch;
  return Digest(tables_, copy, scratch);
}

std::optional<std::string> Graph::Unexpanded(RuleId rule, Key key) const {
  const RuleRow& row = tables_.rules[rule];
  if (!row.Sets(key)) return std::nullopt;
  std::string text;
  for (const Piece& piece : tables_.pieces[row.pieces[Index(key)]]) {
    text += tables_.View(piece.literal);
    if (piece.variable != kNone<Key>) {
      text += Concat("${", tables_.View(tables_.key_names[piece.variable]), '}');
    }
  }
  return text;
}

Pool Graph::GetPool(PoolId pool) const {
  const PoolRow& row = tables_.pools[pool];
  return {.name = tables_.View(row.name),
          .depth = row.depth,
          .memory = row.has_memory != 0 ? std::optional(row.memory) : std::nullopt};
}

std::span<const EdgeId> Graph::EdgesBoundTo(NodeId dyndep_file) const {
  const Table<EdgeId>& sorted = tables_.dyndep_edges;
  return {std::partition_point(sorted.begin(), sorted.end(),
                               [&](EdgeId edge) { return DyndepFile(edge) < dyndep_file; }),
          std::partition_point(sorted.begin(), sorted.end(),
                               [&](EdgeId edge) { return DyndepFile(edge) <= dyndep_file; })};
}

Result<> Graph::Extend(const DyndepAddition& addition) {
  for (const NodeId output : addition.outputs) {
    if (Producer(output) != kNone<EdgeId>) {
      return Error{Concat("multiple rules generate ", Path(output))};
    }
    dyndep_producers_.emplace(output, addition.edge);
  }
  const Links old = LinksOf(addition.edge);
  std::vector<NodeId> nodes;
  for (const Nodes group : {old.Outputs(), Nodes(addition.outputs), old.DirtyingInputs(),
                            Nodes(addition.inputs), old.OrderOnlyInputs(), old.Validations()}) {
    nodes.insert(nodes.end(), group.begin(), group.end());
  }
  LinkCounts counts = old.counts();
  counts.implicit_outputs += addition.outputs.size();
  counts.implicit_inputs += addition.inputs.size();
  extensions_.insert_or_assign(
      addition.edge, Extension{Links(extended_links_.Copy(nodes).data(), counts), addition.restat});
  return {};
}

}  // namespace headroom
