#include "ninja/parse/dyndep.h"

#include <algorithm>
#include <unordered_set>

#include "base/path.h"
#include "base/text.h"
#include "ninja/parse/lexer.h"
#include "ninja/parse/numbers.h"

namespace headroom {
namespace {

// No variable is ever set in a dyndep file.
std::string LiteralText(Fragments fragments) {
  std::string text;
  for (const Fragment& fragment : fragments) {
    if (!fragment.is_variable) text += fragment.text;
  }
  return text;
}

class DyndepParser {
 public:
  DyndepParser(Lexer lexer, Graph& graph) : lexer_(lexer), graph_(graph) {}

  Result<std::vector<DyndepAddition>> Parse() {
    RETURN_IF_ERROR(ParseVersion());
    std::vector<DyndepAddition> additions;
    for (Token token; (token = NextStatement()) != Token::kEnd;) {
      if (token != Token::kBuild) return lexer_.Unexpected(token);
      RETURN_IF_ERROR(ParseBuild(additions.emplace_back()));
    }
    return additions;
  }

 private:
  Token NextStatement() {
    Token token = lexer_.Next();
    while (token == Token::kNewline) token = lexer_.Next();
    return token;
  }

  Result<> ParseVersion() {
    constexpr std::string_view kExpected = "expected 'ninja_dyndep_version = ...'";
    const Token token = NextStatement();
    if (token == Token::kBuild || token == Token::kEnd) return lexer_.ErrorHere(kExpected);
    if (token != Token::kIdentifier) return lexer_.Unexpected(token);
    lexer_.Unread();
    ASSIGN_OR_RETURN(const std::string_view name, lexer_.ReadAssignment(fragments_));
    if (name != "ninja_dyndep_version") return lexer_.ErrorHere(kExpected);
    const std::string version = LiteralText(fragments_);
    if (MajorMinor(version) == MajorMinor("1.0")) return {};
    return lexer_.ErrorHere(Concat("unsupported 'ninja_dyndep_version = ", version, '\''));
  }

  Result<> ParseBuild(DyndepAddition& addition) {
    std::vector<std::string> outputs;
    std::vector<std::string> inputs;
    ASSIGN_OR_RETURN(addition.edge, ParseSubject());
    RETURN_IF_ERROR(ParseImplicitPaths("explicit outputs not supported", outputs));
    RETURN_IF_ERROR(lexer_.Expect(Token::kColon));
    if (lexer_.ReadName() != "dyndep") {
      return lexer_.ErrorHere("expected build command name 'dyndep'");
    }
    RETURN_IF_ERROR(ParseImplicitPaths("explicit inputs not supported", inputs));
    if (lexer_.Accept(Token::kDoublePipe)) {
      return lexer_.ErrorHere("order-only inputs not supported");
    }
    RETURN_IF_ERROR(lexer_.Expect(Token::kNewline));
    if (lexer_.Accept(Token::kIndent)) {
      ASSIGN_OR_RETURN(const std::string_view name, lexer_.ReadAssignment(fragments_));
      if (name != "restat") return lexer_.ErrorHere("binding is not 'restat'");
      addition.restat = !LiteralText(fragments_).empty();
    }
    RETURN_IF_ERROR(InternPaths(inputs, addition.inputs));
    return InternPaths(outputs, addition.outputs);
  }

  // The edge that a statement is about.
  Result<EdgeId> ParseSubject() {
    ASSIGN_OR_RETURN(const bool found, ReadPath());
    if (!found) return lexer_.ErrorHere("expected path");
    const std::string path = CanonicalPath(LiteralText(fragments_));
    if (path.empty()) return lexer_.ErrorHere("empty path");
    const NodeId node = graph_.Find(path);
    const EdgeId edge = node == kNone<NodeId> ? kNone<EdgeId> : graph_.Producer(node);
    if (edge == kNone<EdgeId>) {
      return lexer_.ErrorHere(Concat("no build statement exists for '", path, '\''));
    }
    if (!seen_.insert(edge).second) {
      return lexer_.ErrorHere(Concat("multiple statements for '", path, '\''));
    }
    return edge;
  }

  Result<> ParseImplicitPaths(std::string_view if_explicit, std::vector<std::string>& paths) {
    ASSIGN_OR_RETURN(const bool has_explicit, ReadPath());
    if (has_explicit) return lexer_.ErrorHere(if_explicit);
    if (!lexer_.Accept(Token::kPipe)) return {};
    while (true) {
      ASSIGN_OR_RETURN(const bool found, ReadPath());
      if (!found) return {};
      paths.push_back(LiteralText(fragments_));
    }
  }

  Result<bool> ReadPath() {
    fragments_.clear();
    RETURN_IF_ERROR(lexer_.ReadPath(fragments_));
    return !fragments_.empty();
  }

  Result<> InternPaths(const std::vector<std::string>& paths, std::vector<NodeId>& nodes) {
    for (const std::string& path : paths) {
      if (path.empty()) return lexer_.ErrorHere("empty path");
      nodes.push_back(graph_.Intern(CanonicalPath(path)));
    }
    return {};
  }

  Lexer lexer_;
  Graph& graph_;
  std::vector<Fragment> fragments_;
  std::unordered_set<EdgeId> seen_;
};

}  // namespace

Result<std::vector<DyndepAddition>> ParseDyndep(std::string_view file_name, std::string_view text,
                                                Graph& graph) {
  return DyndepParser(Lexer(file_name, text), graph).Parse();
}

Result<> LoadDyndepFile(const Directory& directory, Graph& graph, NodeId file) {
  if (!graph.IsPendingDyndep(file)) return {};
  graph.MarkDyndepLoaded(file);
  const std::string_view path = graph.Path(file);
  const Result<FileContents> contents = directory.ReadExisting(path);
  if (!contents.ok()) return Error{Concat("loading '", path, "': ", contents.error().message)};
  ASSIGN_OR_RETURN(std::vector<DyndepAddition> additions,
                   ParseDyndep(path, contents->text(), graph));

  const auto name_of = [&](EdgeId edge) { return graph.Path(graph.Outputs(edge).front()); };
  std::sort(additions.begin(), additions.end(),
            [](const DyndepAddition& a, const DyndepAddition& b) { return a.edge < b.edge; });
  for (const EdgeId edge : graph.EdgesBoundTo(file)) {
    const auto addition =
        std::partition_point(additions.begin(), additions.end(),
                             [edge](const DyndepAddition& a) { return a.edge < edge; });
    if (addition == additions.end() || addition->edge != edge) {
      return Error{Concat('\'', name_of(edge), "' not mentioned in its dyndep file '", path, '\'')};
    }
    RETURN_IF_ERROR(graph.Extend(*addition));
  }
  for (const DyndepAddition& addition : additions) {
    if (graph.DyndepFile(addition.edge) != file) {
      return Error{Concat("dyndep file '", path, "' mentions output '", name_of(addition.edge),
                          "' whose build statement does not have a dyndep binding for the file")};
    }
  }
  return {};
}

}  // namespace headroom
