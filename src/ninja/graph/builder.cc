#include "ninja/graph/builder.h"

#include <algorithm>

#include "base/hash.h"

namespace headroom {
namespace {

uint64_t RuleHash(ScopeId scope, std::string_view name) {
  return HashPair(Index(scope), Hash(name));
}

}  // namespace

GraphBuilder::GraphBuilder() {
  tables_.scope_parents.Add(kNone<ScopeId>);
  for (const std::string_view name : kKeyNames) InternKey(name);
  AddRule({.name = InternText("phony")});
  AddPool({.name = InternText("")});
  AddPool({.name = InternText("console"), .depth = 1});
}

size_t GraphBuilder::ByteSize() const {
  size_t size = 0;
  ForEachTable(tables_, [&](const auto& table) { size += table.size() * sizeof(*table.begin()); });
  return size;
}

Text GraphBuilder::InternText(std::string_view text) {
  const uint64_t hash = Hash(text);
  uint32_t row =
      texts_by_content_.Find(hash, [&](uint32_t id) { return tables_.View(texts_[id]) == text; });
  if (row == kNone<uint32_t>) {
    row = texts_.Add(tables_.text.Append(text));
    texts_by_content_.Insert(hash, row);
  }
  return texts_[row];
}

Key GraphBuilder::InternKey(std::string_view name) {
  const uint64_t hash = Hash(name);
  Key key =
      keys_by_name_.Find(hash, [&](Key id) { return tables_.View(tables_.key_names[id]) == name; });
  if (key == kNone<Key>) {
    key = tables_.key_names.Add(tables_.text.Append(name));
    keys_by_name_.Insert(hash, key);
  }
  return key;
}

NodeId GraphBuilder::InternNode(std::string_view canonical_path) {
  const uint64_t hash = Hash(canonical_path);
  NodeId node = tables_.FindNode(canonical_path, hash);
  if (node == kNone<NodeId>) {
    node = tables_.nodes.Add({.path = tables_.text.Append(canonical_path)});
    tables_.nodes_by_path.Insert(hash, node);
  }
  return node;
}

void GraphBuilder::SetVariable(ScopeId scope, Key key, Text value) {
  if (const uint32_t row = tables_.FindVariable(scope, key); row != kNone<uint32_t>) {
    tables_.variables[row].binding.value = value;
    return;
  }
  tables_.variables_by_name.Insert(GraphTables::VariableHash(scope, key),
                                   tables_.variables.Add({scope, {key, value}}));
}

void GraphBuilder::AddRule(const RuleRow& rule) {
  rules_by_name_.Insert(RuleHash(rule.scope, tables_.View(rule.name)), tables_.rules.Add(rule));
}

RuleId GraphBuilder::FindOwnRule(ScopeId scope, std::string_view name) const {
  return rules_by_name_.Find(RuleHash(scope, name), [&](RuleId id) {
    return tables_.rules[id].scope == scope && tables_.View(tables_.rules[id].name) == name;
  });
}

RuleId GraphBuilder::FindVisibleRule(ScopeId scope, std::string_view name) const {
  for (; scope != kNone<ScopeId>; scope = tables_.scope_parents[scope]) {
    if (const RuleId rule = FindOwnRule(scope, name); rule != kNone<RuleId>) return rule;
  }
  return kNone<RuleId>;
}

void GraphBuilder::AddPool(const PoolRow& pool) {
  pools_by_name_.Insert(Hash(tables_.View(pool.name)), tables_.pools.Add(pool));
}

PoolId GraphBuilder::FindPool(std::string_view name) const {
  return pools_by_name_.Find(
      Hash(name), [&](PoolId id) { return tables_.View(tables_.pools[id].name) == name; });
}

GraphTables GraphBuilder::Finish() && {
  std::stable_sort(
      tables_.dyndep_edges.begin(), tables_.dyndep_edges.end(),
      [&](EdgeId a, EdgeId b) { return tables_.edges[a].dyndep < tables_.edges[b].dyndep; });
  return std::move(tables_);
}

}  // namespace headroom
