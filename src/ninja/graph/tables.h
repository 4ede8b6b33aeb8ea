#pragma once

// The manifest, digested into flat tables that hold no pointers. The parser fills them, the
// snapshot stores them as they are, and everything else reads them through Graph.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/bytes.h"
#include "base/hash_index.h"
#include "base/ids.h"
#include "base/table.h"

namespace headroom {

// A variable's name. Those the program knows have fixed ids; a manifest's own follow them.
enum class Key : uint32_t {
  // The keys that a rule may set.
  kCommand,
  kDescription,
  kDepfile,
  kDeps,
  kMsvcDepsPrefix,
  kDyndep,
  kGenerator,
  kRestat,
  kPool,
  kRspfile,
  kRspfileContent,
  // Made from an edge's paths.
  kIn,
  kInNewline,
  kOut,
  // Ordinary variables.
  kMemory,
  kNoRestart,
  kBuildDir,
  kRequiredVersion,
};
inline constexpr uint32_t kRuleKeyCount = Index(Key::kIn);
inline constexpr std::array<std::string_view, Index(Key::kRequiredVersion) + 1> kKeyNames = {
    "command",
    "description",
    "depfile",
    "deps",
    "msvc_deps_prefix",
    "dyndep",
    "generator",
    "restat",
    "pool",
    "rspfile",
    "rspfile_content",
    "in",
    "in_newline",
    "out",
    "ninja_memory",
    "ninja_no_restart",
    "builddir",
    "ninja_required_version"};

enum class ScopeId : uint32_t {};
inline constexpr ScopeId kTopScope{0};
inline constexpr RuleId kPhonyRule{0};
inline constexpr PoolId kDefaultPool{0};  // Nameless and unlimited.
inline constexpr PoolId kConsolePool{1};

using Text = Range;  // Of GraphTables::text.

struct NodeRow {
  Text path;
  EdgeId producer = kNone<EdgeId>;
};

// How many paths of each kind an edge has, in the order they are stored.
struct LinkCounts {
  uint32_t explicit_outputs = 0;
  uint32_t implicit_outputs = 0;
  uint32_t explicit_inputs = 0;
  uint32_t implicit_inputs = 0;
  uint32_t order_only_inputs = 0;
  uint32_t validations = 0;
};

// An edge's paths.
class Links {
 public:
  using Nodes = std::span<const NodeId>;

  Links(const NodeId* first, const LinkCounts& counts)
      : outputs_(first),
        inputs_(first + counts.explicit_outputs + counts.implicit_outputs),
        counts_(counts) {}

  const LinkCounts& counts() const { return counts_; }
  Nodes Outputs() const { return {outputs_, inputs_}; }
  Nodes ExplicitOutputs() const { return {outputs_, counts_.explicit_outputs}; }
  Nodes Inputs() const { return {inputs_, DirtyingInputs().size() + counts_.order_only_inputs}; }
  Nodes ExplicitInputs() const { return {inputs_, counts_.explicit_inputs}; }
  Nodes ImplicitInputs() const { return DirtyingInputs().subspan(counts_.explicit_inputs); }
  Nodes DirtyingInputs() const {
    return {inputs_, counts_.explicit_inputs + counts_.implicit_inputs};
  }
  Nodes OrderOnlyInputs() const { return Inputs().last(counts_.order_only_inputs); }
  Nodes Validations() const { return {inputs_ + Inputs().size(), counts_.validations}; }

 private:
  const NodeId* outputs_;
  const NodeId* inputs_;
  LinkCounts counts_;
};

struct EdgeRow {
  enum Flag : uint16_t {
    kRestat = 1,
    kGenerator = 2,
    kHasDeps = 4,
    kHasDepfile = 8,
    kUnexpandable = 16,  // Expanding it fails, so the other flags and the hash may be unset.
  };
  uint64_t command_hash = 0;
  RuleId rule = kPhonyRule;
  ScopeId scope = kTopScope;
  PoolId pool = kDefaultPool;
  NodeId dyndep = kNone<NodeId>;
  Range bindings;
  uint32_t first_link = 0;
  LinkCounts counts;
  uint16_t flags = 0;
  uint16_t dropped_self_inputs = 0;  // Times that a phony edge named its output as an input.
};

// Part of an unexpanded value: some literal text, then perhaps a variable.
struct Piece {
  Text literal;
  Key variable = kNone<Key>;
};

struct RuleRow {
  Text name;
  ScopeId scope = kTopScope;
  uint32_t keys_set = 0;  // A bit for each key, since an empty value is not an absent one.
  std::array<Range, kRuleKeyCount> pieces{};

  bool Sets(Key key) const {
    return Index(key) < kRuleKeyCount && (keys_set >> Index(key) & 1) != 0;
  }
};

struct PoolRow {
  Text name;
  uint32_t depth = 0;
  uint32_t has_memory = 0;
  Quota memory;
};

struct Binding {
  Key key;
  Text value;
};

struct ScopeVariable {
  ScopeId scope;
  Binding binding;
};

struct GraphTables {
  Table<char> text;
  Table<Text, Key> key_names;
  Table<NodeRow, NodeId> nodes;
  HashIndex<NodeId> nodes_by_path;
  Table<EdgeRow, EdgeId> edges;
  Table<NodeId> links;
  Table<Binding> bindings;  // Of edges.
  Table<RuleRow, RuleId> rules;
  Table<Piece> pieces;
  Table<PoolRow, PoolId> pools;
  Table<ScopeId, ScopeId> scope_parents;
  Table<ScopeVariable> variables;
  HashIndex<uint32_t> variables_by_name;
  Table<NodeId> defaults;
  Table<EdgeId> dyndep_edges;  // Those with a dyndep file, sorted by it.
  Table<Text> warnings;

  std::string_view View(Text range) const { return {text.begin() + range.first, range.size}; }
  Links LinksOf(const EdgeRow& edge) const {
    return {links.begin() + edge.first_link, edge.counts};
  }

  // These give kNone, or nullopt, for what is not there.
  NodeId FindNode(std::string_view path, uint64_t path_hash) const;
  uint32_t FindVariable(ScopeId scope, Key key) const;
  std::optional<std::string_view> FindBinding(Range edge_bindings, Key key) const;

  // The value in `scope` or the nearest scope around it; empty if there is none.
  std::string_view LookUp(ScopeId scope, Key key) const;

  static uint64_t VariableHash(ScopeId scope, Key key);

  // Whether every id and range is in bounds, for tables that came from a file.
  bool IsSound() const;
};

// Calls `visit` on each table, in the order the snapshot stores them.
template <class Tables, class Visit>
void ForEachTable(Tables& t, Visit visit) {
  [&](auto&... table) { (visit(table), ...); }(
      t.text, t.key_names, t.nodes, t.nodes_by_path.slots(), t.edges, t.links, t.bindings, t.rules,
      t.pieces, t.pools, t.scope_parents, t.variables, t.variables_by_name.slots(), t.defaults,
      t.dyndep_edges, t.warnings);
}

}  // namespace headroom
