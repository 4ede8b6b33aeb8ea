// -t compdb and -t compdb-targets.
#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "ninja/plan/targets.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/walk.h"
#include "platform/program.h"

namespace headroom {
namespace {

constexpr std::string_view kCompdbUsage = R"(usage: ninja -t compdb [options] [rules]

options:
  -x     expand @rspfile style response file invocations
)";

constexpr std::string_view kCompdbTargetsUsage = R"(usage: ninja -t compdb [-hx] target [targets]

options:
  -h     display this help message
  -x     expand @rspfile style response file invocations
)";

// The length of the option that hands a response file to a program, if `before` ends in one.
size_t ResponseOptionSize(std::string_view before) {
  if (before.ends_with('@')) return 1;
  for (const std::string_view option : {"-f ", "--option-file="}) {
    if (before.ends_with(option) && before.find(option) == before.size() - option.size()) {
      return option.size();
    }
  }
  return 0;
}

Result<> InlineResponseFile(const Graph& graph, EdgeId edge, std::string& command) {
  ASSIGN_OR_RETURN(const std::string rspfile, graph.Evaluate(edge, Key::kRspfile));
  const size_t position = command.find(rspfile);
  if (rspfile.empty() || position == std::string::npos) return {};
  const size_t option_size = ResponseOptionSize(std::string_view(command).substr(0, position));
  if (option_size == 0) return {};
  ASSIGN_OR_RETURN(std::string content, graph.Evaluate(edge, Key::kRspfileContent));
  std::replace(content.begin(), content.end(), '\n', ' ');
  command.replace(position - option_size, option_size + rspfile.size(), content);
  return {};
}

Result<std::string> DatabaseDirectory() {
  Result<std::string> path = WorkingDirectory();
  if (path.ok()) return path;
  return Error{"cannot determine working directory: " + path.error().message, /*fatal=*/true};
}

// Edges without inputs have no file to be listed under, and are left out.
Result<int> PrintDatabase(const Graph& graph, std::span<const EdgeId> edges, bool inline_rspfiles) {
  ASSIGN_OR_RETURN(const std::string directory, DatabaseDirectory());
  Print("[");
  std::string_view separator;
  std::string entry;
  for (const EdgeId edge : edges) {
    if (graph.Inputs(edge).empty()) continue;
    ASSIGN_OR_RETURN(std::string command, graph.Evaluate(edge, Key::kCommand));
    if (inline_rspfiles) RETURN_IF_ERROR(InlineResponseFile(graph, edge, command));

    const auto add_field = [&](std::string_view name, std::string_view value,
                               std::string_view end) {
      entry += Concat("    \"", name, "\": \"");
      AppendJsonEscaped(entry, value);
      entry += Concat('"', end);
    };
    entry = Concat(std::exchange(separator, ","), "\n  {\n");
    add_field("directory", directory, ",\n");
    add_field("command", command, ",\n");
    add_field("file", graph.Path(graph.Inputs(edge).front()), ",\n");
    add_field("output", graph.Path(graph.Outputs(edge).front()), "\n  }");
    Print(entry);
  }
  Print("\n]\n");
  return 0;
}

}  // namespace

Result<int> RunCompdb(Workspace& workspace, const ToolRequest& request) {
  const auto arguments = ParseToolArguments("compdb", request.arguments, {{'x'}}, kCompdbUsage);
  if (!arguments) return 1;
  const Graph& graph = workspace.graph();
  const std::vector<std::string>& rules = arguments->operands;
  std::vector<EdgeId> edges;
  for (const EdgeId edge : graph.Edges()) {
    const std::string_view rule = graph.RuleName(graph.RuleOf(edge));
    const size_t times = rules.empty() ? 1 : std::count(rules.begin(), rules.end(), rule);
    edges.insert(edges.end(), times, edge);
  }
  return PrintDatabase(graph, edges, arguments->Has('x'));
}

Result<int> RunCompdbTargets(Workspace& workspace, const ToolRequest& request) {
  const auto arguments =
      ParseToolArguments("compdb-targets", request.arguments, {{'x'}}, kCompdbTargetsUsage);
  if (!arguments) return 1;
  if (arguments->operands.empty()) {
    PrintError({"compdb-targets expects the name of at least one target"});
    Print(kCompdbTargetsUsage);
    return 1;
  }

  const Graph& graph = workspace.graph();
  std::vector<NodeId> targets;
  for (const std::string& name : arguments->operands) {
    const Result<NodeId> target = FindTarget(workspace, name);
    if (!target.ok()) return Error{target.error().message, /*fatal=*/true};
    if (graph.Producer(*target) == kNone<EdgeId>) {
      return Error{Concat("'", graph.Path(*target),
                          "' is not a target (i.e. it is not an output of any `build` statement)"),
                   /*fatal=*/true};
    }
    targets.push_back(*target);
  }
  std::vector<EdgeId> edges = EdgesNeededBy(graph, targets);
  std::erase_if(edges, [&](EdgeId edge) { return graph.IsPhony(edge); });
  return PrintDatabase(graph, edges, arguments->Has('x'));
}

}  // namespace headroom
