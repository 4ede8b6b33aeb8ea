#pragma once

#include <string_view>

#include "ninja/graph/tables.h"

namespace headroom {

// Fills a graph's tables, storing each name, path and value once. It begins with what every
// manifest has: the top scope, the known keys, `phony` and the built-in pools.
class GraphBuilder {
 public:
  GraphBuilder();

  // Rows that need no index are added directly.
  GraphTables& tables() { return tables_; }
  size_t ByteSize() const;

  Text InternText(std::string_view text);
  Key InternKey(std::string_view name);
  NodeId InternNode(std::string_view canonical_path);

  void SetVariable(ScopeId scope, Key key, Text value);

  // The Find functions give kNone for what is not there.
  void AddRule(const RuleRow& rule);
  RuleId FindOwnRule(ScopeId scope, std::string_view name) const;
  RuleId FindVisibleRule(ScopeId scope, std::string_view name) const;

  void AddPool(const PoolRow& pool);
  PoolId FindPool(std::string_view name) const;

  GraphTables Finish() &&;

 private:
  GraphTables tables_;
  Table<Text> texts_;
  HashIndex<uint32_t> texts_by_content_;
  HashIndex<Key> keys_by_name_;
  HashIndex<RuleId> rules_by_name_;
  HashIndex<PoolId> pools_by_name_;
};

}  // namespace headroom
