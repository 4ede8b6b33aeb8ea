#include "ninja/graph/expand.h"

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "ninja/graph/limits.h"

namespace headroom {
namespace {

// Appends one key's value to a string.
class Expansion {
 public:
  Expansion(const GraphTables& tables, const EdgeRow& edge, Key key, std::string& value)
      : tables_(tables), edge_(edge), rule_(tables.rules[edge.rule]), key_(key), value_(value) {}

  Result<> Run() {
    if (Append(key_)) return {};
    return Error{std::move(failure_), /*fatal=*/true};
  }

 private:
  bool Append(Key key) {
    if (key == Key::kIn) return AppendPaths(tables_.LinksOf(edge_).ExplicitInputs(), ' ');
    if (key == Key::kInNewline) return AppendPaths(tables_.LinksOf(edge_).ExplicitInputs(), '\n');
    if (key == Key::kOut) return AppendPaths(tables_.LinksOf(edge_).ExplicitOutputs(), ' ');
    if (const std::optional<std::string_view> own = OwnBinding(key)) return AppendText(*own);
    if (rule_.Sets(key)) return AppendRuleKey(key);
    return AppendText(tables_.LookUp(edge_.scope, key));
  }

  // For an edge with no bindings, Ninja lets the variables of its file stand in for them.
  std::optional<std::string_view> OwnBinding(Key key) const {
    if (edge_.bindings.size != 0) return tables_.FindBinding(edge_.bindings, key);
    const uint32_t row = tables_.FindVariable(edge_.scope, key);
    if (row == kNone<uint32_t>) return std::nullopt;
    return tables_.View(tables_.variables[row].binding.value);
  }

  bool AppendRuleKey(Key key) {
    // Ninja's report of a cycle leaves out the key that was asked for.
    const Key* const first = open_keys_.data() + std::min(depth_, size_t{1});
    const Key* const last = open_keys_.data() + depth_;
    if (const Key* repeat = std::find(first, last, key); repeat != last) {
      failure_ = "cycle in rule variables: ";
      for (; repeat != last; ++repeat) failure_ += Concat(kKeyNames[Index(*repeat)], " -> ");
      failure_ += kKeyNames[Index(key)];
      return false;
    }
    open_keys_[depth_++] = key;
    for (const Piece& piece : tables_.pieces[rule_.pieces[Index(key)]]) {
      if (!AppendText(tables_.View(piece.literal))) return false;
      if (piece.variable == kNone<Key>) continue;
      if (++references_ > kMaxReferences) return Exceeds(Concat(kMaxReferences, " variables"));
      if (!Append(piece.variable)) return false;
    }
    --depth_;
    return true;
  }

  bool AppendPaths(std::span<const NodeId> nodes, char separator) {
    const bool is_file_name =
        key_ == Key::kDepfile || key_ == Key::kRspfile || key_ == Key::kDyndep;
    for (const NodeId& node : nodes) {
      if (&node != nodes.data()) value_ += separator;
      if (is_file_name) {
        value_ += PathOf(node);
      } else {
        AppendShellQuoted(value_, PathOf(node));
      }
      if (!IsWithinLimit()) return false;
    }
    return true;
  }

  bool AppendText(std::string_view text) {
    value_ += text;
    return IsWithinLimit();
  }

  bool IsWithinLimit() {
    return value_.size() <= kMaxValueMiB << 20 || Exceeds(Concat(kMaxValueMiB, " MiB"));
  }

  bool Exceeds(std::string_view limit) {
    failure_ = Concat('\'', kKeyNames[Index(key_)], "' of rule '", tables_.View(rule_.name),
                      "' expands to more than ", limit);
    const std::span<const NodeId> outputs = tables_.LinksOf(edge_).Outputs();
    if (!outputs.empty()) failure_ += Concat(" for '", PathOf(outputs.front()), '\'');
    return false;
  }

  std::string_view PathOf(NodeId node) const { return tables_.View(tables_.nodes[node].path); }

  const GraphTables& tables_;
  const EdgeRow& edge_;
  const RuleRow& rule_;
  const Key key_;
  std::string& value_;
  std::array<Key, kRuleKeyCount + 1> open_keys_{};
  size_t depth_ = 0;
  size_t references_ = 0;
  std::string failure_;
};

}  // namespace

Result<> Expand(const GraphTables& tables, const EdgeRow& edge, Key key, std::string& value) {
  value.clear();
  return Expansion(tables, edge, key, value).Run();
}

Result<> ExpandHashedText(const GraphTables& tables, const EdgeRow& edge, std::string& value) {
  constexpr std::string_view kSeparator = ";rspfile=";
  RETURN_IF_ERROR(Expand(tables, edge, Key::kCommand, value));
  const size_t command_size = value.size();
  value += kSeparator;
  RETURN_IF_ERROR(Expansion(tables, edge, Key::kRspfileContent, value).Run());
  if (value.size() == command_size + kSeparator.size()) value.resize(command_size);
  return {};
}

Result<> Digest(const GraphTables& tables, EdgeRow& edge, std::string& scratch) {
  constexpr std::array<std::pair<Key, EdgeRow::Flag>, 4> kFlagKeys = {{
      {Key::kRestat, EdgeRow::kRestat},
      {Key::kGenerator, EdgeRow::kGenerator},
      {Key::kDeps, EdgeRow::kHasDeps},
      {Key::kDepfile, EdgeRow::kHasDepfile},
  }};
  for (const auto& [key, flag] : kFlagKeys) {
    RETURN_IF_ERROR(Expand(tables, edge, key, scratch));
    if (!scratch.empty()) edge.flags |= flag;
  }
  if (edge.rule == kPhonyRule) return {};
  RETURN_IF_ERROR(ExpandHashedText(tables, edge, scratch));
  edge.command_hash = Hash(scratch);
  return {};
}

}  // namespace headroom
