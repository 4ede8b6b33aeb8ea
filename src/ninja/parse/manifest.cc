#include "ninja/parse/manifest.h"

#include <algorithm>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "base/version.h"
#include "ninja/graph/builder.h"
#include "ninja/graph/expand.h"
#include "ninja/graph/limits.h"
#include "ninja/parse/lexer.h"
#include "ninja/parse/numbers.h"

namespace headroom {
namespace {

// What the parsers of all of a manifest's files share.
struct ParseState {
  const ManifestReader& read;
  const ParseOptions& options;
  std::vector<std::string>& warnings;
  GraphBuilder builder;
  size_t files_read = 0;

  // Buffers, reused so that a statement allocates nothing.
  std::vector<Fragment> value;
  std::vector<Fragment> path_fragments;
  std::vector<Range> paths;  // Of the present statement, as runs of `path_fragments`.
  std::string expanded;
  std::string canonical;
};

// Parses one file into the shared builder.
class FileParser {
 public:
  // `includer` is null for the top file.
  static Result<> Load(ParseState& state, const std::string& path, ScopeId scope,
                       const FileParser* includer) {
    Result<> parsed;
    const Result<> loaded = state.read(path, [&](std::string_view text) {
      parsed = FileParser(state, Lexer(path, text), scope, includer).ParseStatements();
    });
    if (loaded.ok()) return parsed;
    const std::string message = Concat("loading '", path, "': ", loaded.error().message);
    return includer != nullptr ? includer->lexer_.ErrorHere(message) : Error{message};
  }

 private:
  FileParser(ParseState& state, Lexer lexer, ScopeId scope, const FileParser* includer)
      : state_(state),
        builder_(state.builder),
        tables_(builder_.tables()),
        lexer_(lexer),
        scope_(scope),
        depth_(includer != nullptr ? includer->depth_ + 1 : 0) {}

  Result<> ParseStatements() {
    for (Token token; (token = lexer_.Next()) != Token::kEnd;) {
      RETURN_IF_ERROR(ParseStatement(token));
    }
    return {};
  }

  Result<> ParseStatement(Token first) {
    switch (first) {
      case Token::kNewline:
        return {};
      case Token::kIdentifier:
        return ParseVariable();
      case Token::kRule:
        return ParseRule();
      case Token::kPool:
        return ParsePool();
      case Token::kBuild:
        return ParseBuild();
      case Token::kDefault:
        return ParseDefault();
      case Token::kInclude:
        return ParseInclude(scope_);
      case Token::kSubninja:
        return ParseInclude(tables_.scope_parents.Add(scope_));
      default:
        return lexer_.Unexpected(first);
    }
  }

  Result<> ParseVariable() {
    lexer_.Unread();
    ASSIGN_OR_RETURN(const Binding binding, ParseBinding());
    builder_.SetVariable(scope_, binding.key, binding.value);
    if (binding.key != Key::kRequiredVersion) return CheckGraphSize();
    return CheckRequiredVersion(tables_.View(binding.value));
  }

  Result<> CheckRequiredVersion(std::string_view version) {
    const MajorMinor ours(kNinjaVersion);
    const MajorMinor required(version);
    if (required > ours) {
      return Error{
          Concat("ninja version (", kNinjaVersion,
                 ") incompatible with build file ninja_required_version version (", version, ")."),
          /*fatal=*/true};
    }
    if (required.major_number < ours.major_number) {
      Warn(Concat("ninja executable version (", kNinjaVersion,
                  ") greater than build file ninja_required_version (", version,
                  "); versions may be incompatible."));
    }
    return {};
  }

  Result<> ParseRule() {
    const std::string_view name = lexer_.ReadName();
    if (name.empty()) return lexer_.ErrorHere("expected rule name");
    RETURN_IF_ERROR(lexer_.Expect(Token::kNewline));
    if (builder_.FindOwnRule(scope_, name) != kNone<RuleId>) {
      return ErrorAbout("duplicate rule", name);
    }
    // In Ninja every rule sets these two, if only to nothing, and so hides a file's variables.
    RuleRow rule{.name = builder_.InternText(name),
                 .scope = scope_,
                 .keys_set = 1U << Index(Key::kRspfile) | 1U << Index(Key::kRspfileContent)};
    while (lexer_.Accept(Token::kIndent)) {
      ASSIGN_OR_RETURN(const std::string_view key_name, lexer_.ReadAssignment(state_.value));
      const uint32_t key = Index(builder_.InternKey(key_name));
      if (key >= kRuleKeyCount) return ErrorAbout("unexpected variable", key_name);
      rule.keys_set |= 1U << key;
      rule.pieces[key] = StorePieces(state_.value);
    }
    const auto is_empty = [&](Key key) { return rule.pieces[Index(key)].size == 0; };
    if (is_empty(Key::kRspfile) != is_empty(Key::kRspfileContent)) {
      return lexer_.ErrorHere("rspfile and rspfile_content need to be both specified");
    }
    if (is_empty(Key::kCommand)) return lexer_.ErrorHere("expected 'command =' line");
    builder_.AddRule(rule);
    return CheckGraphSize();
  }

  Range StorePieces(Fragments fragments) {
    const uint32_t first = tables_.pieces.size();
    std::string& literal = state_.expanded;
    literal.clear();
    for (const Fragment& fragment : fragments) {
      if (fragment.is_variable) {
        tables_.pieces.Add({builder_.InternText(literal), builder_.InternKey(fragment.text)});
        literal.clear();
      } else {
        literal += fragment.text;
      }
    }
    if (!literal.empty()) tables_.pieces.Add({builder_.InternText(literal)});
    return {first, tables_.pieces.size() - first};
  }

  Result<> ParsePool() {
    const std::string_view name = lexer_.ReadName();
    if (name.empty()) return lexer_.ErrorHere("expected pool name");
    RETURN_IF_ERROR(lexer_.Expect(Token::kNewline));
    if (builder_.FindPool(name) != kNone<PoolId>) return ErrorAbout("duplicate pool", name);
    PoolRow pool{.name = builder_.InternText(name)};
    if (!lexer_.Accept(Token::kIndent)) return lexer_.ErrorHere("expected 'depth =' line");
    do {
      RETURN_IF_ERROR(ParsePoolKey(pool));
    } while (lexer_.Accept(Token::kIndent));
    builder_.AddPool(pool);
    return {};
  }

  Result<> ParsePoolKey(PoolRow& pool) {
    ASSIGN_OR_RETURN(const std::string_view key, lexer_.ReadAssignment(state_.value));
    ASSIGN_OR_RETURN(const std::string_view value, ExpandNow(state_.value));
    if (key == "depth") {
      const int depth = LeadingInteger(value);
      if (depth < 0) return lexer_.ErrorHere("invalid pool depth");
      pool.depth = static_cast<uint32_t>(depth);
    } else if (key == "memory") {
      const Result<Quota> quota = ParseQuota(value);
      if (!quota.ok()) return lexer_.ErrorHere("invalid pool memory: " + quota.error().message);
      pool.has_memory = 1;
      pool.memory = *quota;
    } else {
      return ErrorAbout("unexpected variable", key);
    }
    return {};
  }

  // Paths can use the edge's bindings, so they are kept as written until those have been read.
  Result<> ParseBuild() {
    EdgeRow edge{.scope = scope_, .first_link = tables_.links.size()};
    LinkCounts counts;
    RETURN_IF_ERROR(ParseBuildLine(edge.rule, counts));
    edge.bindings.first = tables_.bindings.size();
    for (; lexer_.Accept(Token::kIndent); ++edge.bindings.size) {
      ASSIGN_OR_RETURN(const Binding binding, ParseBinding());
      tables_.bindings.Add(binding);
    }
    RETURN_IF_ERROR(ResolvePool(edge));  // While the edge has no paths: $in and $out are empty.
    RETURN_IF_ERROR(AddLinks(edge, counts));
    if (edge.rule == kPhonyRule && !state_.options.phony_cycle_is_error) DropSelfInputs(edge);
    RETURN_IF_ERROR(ResolveDyndep(edge));
    tables_.edges.Add(edge);
    return CheckGraphSize();
  }

  Result<> ParseBuildLine(RuleId& rule, LinkCounts& counts) {
    state_.paths.clear();
    state_.path_fragments.clear();
    RETURN_IF_ERROR(ReadPaths(counts.explicit_outputs));
    if (lexer_.Accept(Token::kPipe)) RETURN_IF_ERROR(ReadPaths(counts.implicit_outputs));
    if (state_.paths.empty()) return lexer_.ErrorHere("expected path");
    RETURN_IF_ERROR(lexer_.Expect(Token::kColon));
    const std::string_view rule_name = lexer_.ReadName();
    if (rule_name.empty()) return lexer_.ErrorHere("expected build command name");
    rule = builder_.FindVisibleRule(scope_, rule_name);
    if (rule == kNone<RuleId>) return ErrorAbout("unknown build rule", rule_name);
    RETURN_IF_ERROR(ReadPaths(counts.explicit_inputs));
    if (lexer_.Accept(Token::kPipe)) RETURN_IF_ERROR(ReadPaths(counts.implicit_inputs));
    if (lexer_.Accept(Token::kDoublePipe)) RETURN_IF_ERROR(ReadPaths(counts.order_only_inputs));
    if (lexer_.Accept(Token::kPipeAt)) RETURN_IF_ERROR(ReadPaths(counts.validations));
    return lexer_.Expect(Token::kNewline);
  }

  Result<> ReadPaths(uint32_t& count) {
    for (;; ++count) {
      const auto first = static_cast<uint32_t>(state_.path_fragments.size());
      RETURN_IF_ERROR(lexer_.ReadPath(state_.path_fragments));
      const auto size = static_cast<uint32_t>(state_.path_fragments.size() - first);
      if (size == 0) return {};
      state_.paths.push_back({first, size});
    }
  }

  Result<> ResolvePool(EdgeRow& edge) {
    std::string& name = state_.expanded;
    RETURN_IF_ERROR(Expand(tables_, edge, Key::kPool, name));
    if (!name.empty()) edge.pool = builder_.FindPool(name);
    if (edge.pool == kNone<PoolId>) return ErrorAbout("unknown pool name", name);
    return {};
  }

  Result<> AddLinks(EdgeRow& edge, const LinkCounts& counts) {
    const EdgeId id{tables_.edges.size()};
    const size_t output_count = counts.explicit_outputs + counts.implicit_outputs;
    for (size_t i = 0; i < state_.paths.size(); ++i) {
      const Fragments written =
          Fragments(state_.path_fragments).subspan(state_.paths[i].first, state_.paths[i].size);
      ASSIGN_OR_RETURN(const std::string_view path, ExpandPath(written, edge.bindings));
      const NodeId node = builder_.InternNode(path);
      tables_.links.Add(node);
      if (i >= output_count) continue;
      EdgeId& producer = tables_.nodes[node].producer;
      if (producer == id) {
        return lexer_.ErrorHere(Concat(path, " is defined as an output multiple times"));
      }
      if (producer != kNone<EdgeId>) {
        return lexer_.ErrorHere(Concat("multiple rules generate ", path));
      }
      producer = id;
    }
    edge.counts = counts;
    return {};
  }

  // Old versions of CMake wrote `build a: phony a`.
  void DropSelfInputs(EdgeRow& edge) {
    LinkCounts& counts = edge.counts;
    if (counts.explicit_outputs != 1 || counts.implicit_outputs + counts.implicit_inputs != 0) {
      return;
    }
    const NodeId output = tables_.links[edge.first_link];
    NodeId* const inputs = &tables_.links[edge.first_link] + 1;
    NodeId* const validations = inputs + counts.explicit_inputs + counts.order_only_inputs;
    NodeId* const kept_end = std::remove(inputs, validations, output);
    if (kept_end == validations) return;
    std::copy_n(validations, counts.validations, kept_end);
    // As in Ninja, the same number of last inputs stay order-only, whichever were dropped.
    const auto kept = static_cast<uint32_t>(kept_end - inputs);
    counts.order_only_inputs = std::min(counts.order_only_inputs, kept);
    counts.explicit_inputs = kept - counts.order_only_inputs;
    edge.dropped_self_inputs = std::min<ptrdiff_t>(validations - kept_end, UINT16_MAX);
    Warn(Concat("phony target '", tables_.View(tables_.nodes[output].path),
                "' names itself as an input; ignoring [-w phonycycle=warn]"));
  }

  Result<> ResolveDyndep(EdgeRow& edge) {
    RETURN_IF_ERROR(Expand(tables_, edge, Key::kDyndep, state_.expanded));
    if (state_.expanded.empty()) return {};
    const std::string_view path = CanonicalPath(state_.expanded, state_.canonical);
    edge.dyndep = tables_.FindNode(path, Hash(path));
    const std::span<const NodeId> inputs = tables_.LinksOf(edge).Inputs();
    if (std::find(inputs.begin(), inputs.end(), edge.dyndep) == inputs.end()) {
      return lexer_.ErrorHere(Concat("dyndep '", path, "' is not an input"));
    }
    tables_.dyndep_edges.Add(EdgeId(tables_.edges.size()));
    return {};
  }

  Result<> ParseDefault() {
    ASSIGN_OR_RETURN(Fragments written, ReadOnePath());
    if (written.empty()) return lexer_.ErrorHere("expected target name");
    while (!written.empty()) {
      ASSIGN_OR_RETURN(const std::string_view path, ExpandPath(written));
      const NodeId node = tables_.FindNode(path, Hash(path));
      if (node == kNone<NodeId>) return ErrorAbout("unknown target", path);
      tables_.defaults.Add(node);
      ASSIGN_OR_RETURN(written, ReadOnePath());
    }
    return lexer_.Expect(Token::kNewline);
  }

  Result<> ParseInclude(ScopeId scope) {
    ASSIGN_OR_RETURN(const Fragments written, ReadOnePath());
    ASSIGN_OR_RETURN(const std::string_view path, ExpandNow(written));
    if (depth_ >= kMaxIncludeDepth) {
      return lexer_.ErrorHere(Concat("files are nested more than ", kMaxIncludeDepth,
                                     " deep; does '", path, "' include itself?"));
    }
    if (++state_.files_read > kMaxFilesRead) {
      return lexer_.ErrorHere(Concat("more than ", kMaxFilesRead, " files are included"));
    }
    RETURN_IF_ERROR(Load(state_, std::string(path), scope, this));
    return lexer_.Expect(Token::kNewline);
  }

  Result<Fragments> ReadOnePath() {
    state_.value.clear();
    RETURN_IF_ERROR(lexer_.ReadPath(state_.value));
    return Fragments(state_.value);
  }

  Result<Binding> ParseBinding() {
    ASSIGN_OR_RETURN(const std::string_view name, lexer_.ReadAssignment(state_.value));
    ASSIGN_OR_RETURN(const std::string_view value, ExpandNow(state_.value));
    return Binding{builder_.InternKey(name), builder_.InternText(value)};
  }

  // Expands with the variables as they stand. The result lasts until the next call.
  Result<std::string_view> ExpandNow(Fragments fragments, Range edge_bindings = {}) {
    constexpr size_t kMaxBytes = kMaxValueMiB << 20;
    if (fragments.size() == 1 && !fragments[0].is_variable &&
        fragments[0].text.size() <= kMaxBytes) {
      return fragments[0].text;
    }
    state_.expanded.clear();
    for (const Fragment& fragment : fragments) {
      state_.expanded +=
          fragment.is_variable ? ValueNow(fragment.text, edge_bindings) : fragment.text;
      if (state_.expanded.size() > kMaxBytes) {
        return lexer_.ErrorHere(Concat("value expands to more than ", kMaxValueMiB, " MiB"));
      }
    }
    RETURN_IF_ERROR(CheckGraphSize());
    return std::string_view(state_.expanded);
  }

  std::string_view ValueNow(std::string_view name, Range edge_bindings) {
    const Key key = builder_.InternKey(name);
    const std::optional<std::string_view> own = tables_.FindBinding(edge_bindings, key);
    return own ? *own : tables_.LookUp(scope_, key);
  }

  Result<std::string_view> ExpandPath(Fragments fragments, Range edge_bindings = {}) {
    ASSIGN_OR_RETURN(const std::string_view path, ExpandNow(fragments, edge_bindings));
    if (path.empty()) return lexer_.ErrorHere("empty path");
    return CanonicalPath(path, state_.canonical);
  }

  Result<> CheckGraphSize() const {
    if (builder_.ByteSize() <= kMaxGraphMiB << 20) return {};
    return lexer_.ErrorHere(Concat("manifest expands to more than ", kMaxGraphMiB, " MiB"));
  }

  Error ErrorAbout(std::string_view problem, std::string_view name) const {
    return lexer_.ErrorHere(Concat(problem, " '", name, '\''));
  }

  void Warn(std::string message) {
    tables_.warnings.Add(builder_.InternText(message));
    state_.warnings.push_back(std::move(message));
  }

  ParseState& state_;
  GraphBuilder& builder_;
  GraphTables& tables_;
  Lexer lexer_;
  const ScopeId scope_;
  const size_t depth_;
};

void DigestEdges(GraphTables& tables, FastPaths fast_paths) {
  constexpr size_t kEdgesPerBatch = 512;
  ParallelFor(fast_paths, tables.edges.size(), kEdgesPerBatch, [&](size_t first, size_t last) {
    std::string scratch;
    for (size_t i = first; i < last; ++i) {
      EdgeRow& edge = tables.edges[EdgeId(i)];
      // As in Ninja, that is an error only if the edge is needed.
      if (!Digest(tables, edge, scratch).ok()) edge.flags |= EdgeRow::kUnexpandable;
    }
  });
}

}  // namespace

Result<GraphTables> ParseManifest(const std::string& path, const ManifestReader& read,
                                  const ParseOptions& options, std::vector<std::string>& warnings) {
  ParseState state{read, options, warnings};
  RETURN_IF_ERROR(FileParser::Load(state, path, kTopScope, nullptr));
  GraphTables tables = std::move(state.builder).Finish();
  DigestEdges(tables, options.fast_paths);
  return tables;
}

}  // namespace headroom
