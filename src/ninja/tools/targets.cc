#include <cstdlib>
#include <set>

#include "base/spelling.h"
#include "base/text.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/walk.h"

namespace headroom {
namespace {

void PrintWithRule(const Graph& graph, NodeId node) {
  const EdgeId edge = graph.Producer(node);
  Print(graph.Path(node));
  Print(edge == kNone<EdgeId> ? "\n" : Concat(": ", graph.RuleName(graph.RuleOf(edge)), '\n'));
}

// `levels` of zero or less is unlimited, and then a cycle is shown once round.
Result<> PrintTargetTree(const Graph& graph, int64_t levels) {
  ASSIGN_OR_RETURN(const std::vector<NodeId> roots, graph.Roots());
  IdSet<NodeId> ancestors;
  const auto enter = [&](NodeId node, size_t depth) {
    Print(std::string(2 * depth, ' '));
    PrintWithRule(graph, node);
    const bool is_new = ancestors.Insert(node);
    return levels > 0 ? static_cast<int64_t>(depth) + 1 < levels : is_new;
  };
  WalkInputs(graph, roots, enter, [&](NodeId node) { ancestors.Erase(node); });
  return {};
}

void PrintAllOutputs(const Graph& graph) {
  for (const EdgeId edge : graph.Edges()) {
    for (const NodeId output : graph.Outputs(edge)) PrintWithRule(graph, output);
  }
}

void PrintSources(const Graph& graph) {
  for (const EdgeId edge : graph.Edges()) {
    for (const NodeId input : graph.Inputs(edge)) {
      if (graph.Producer(input) == kNone<EdgeId>) PrintWithRule(graph, input);
    }
  }
}

void PrintOutputsOfRule(const Graph& graph, std::string_view rule) {
  std::set<std::string_view> paths;
  for (const EdgeId edge : graph.Edges()) {
    if (graph.RuleName(graph.RuleOf(edge)) != rule) continue;
    for (const NodeId output : graph.Outputs(edge)) paths.insert(graph.Path(output));
  }
  for (const std::string_view path : paths) Print(Concat(path, '\n'));
}

}  // namespace

Result<int> RunTargets(Workspace& workspace, const ToolRequest& request) {
  const Graph& graph = workspace.graph();
  const std::vector<std::string>& words = request.arguments;
  const std::string mode = words.empty() ? "depth" : words[0];
  if (mode == "depth") {
    const int64_t levels = words.size() > 1 ? std::strtol(words[1].c_str(), nullptr, 10) : 1;
    RETURN_IF_ERROR(PrintTargetTree(graph, levels));
  } else if (mode == "all") {
    PrintAllOutputs(graph);
  } else if (mode == "rule") {
    words.size() > 1 && !words[1].empty() ? PrintOutputsOfRule(graph, words[1])
                                          : PrintSources(graph);
  } else {
    return Error{Concat("unknown target tool mode '", mode, "'",
                        SpellChecker(mode, {"rule", "depth", "all"}).Hint())};
  }
  return 0;
}

}  // namespace headroom
