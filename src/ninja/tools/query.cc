#include "base/text.h"
#include "ninja/plan/targets.h"
#include "ninja/tools/load.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"

namespace headroom {
namespace {

void PrintQueryPaths(const Graph& graph, Graph::Nodes nodes, std::string_view mark = "") {
  for (const NodeId node : nodes) Print(Concat("    ", mark, graph.Path(node), '\n'));
}

void PrintProducer(const Graph& graph, EdgeId edge) {
  const Links links = graph.LinksOf(edge);
  Print(Concat("  input: ", graph.RuleName(graph.RuleOf(edge)), '\n'));
  PrintQueryPaths(graph, links.ExplicitInputs());
  PrintQueryPaths(graph, links.ImplicitInputs(), "| ");
  PrintQueryPaths(graph, links.OrderOnlyInputs(), "|| ");
  if (!links.Validations().empty()) Print("  validations:\n");
  PrintQueryPaths(graph, links.Validations());
}

void PrintUsers(const Graph& graph, NodeId node) {
  Print("  outputs:\n");
  for (const EdgeId edge : graph.Consumers(node)) PrintQueryPaths(graph, graph.Outputs(edge));
  const std::vector<EdgeId> validated = graph.ValidatedEdges(node);
  if (!validated.empty()) Print("  validation for:\n");
  for (const EdgeId edge : validated) PrintQueryPaths(graph, graph.Outputs(edge));
}

}  // namespace

Result<int> RunQuery(Workspace& workspace, const ToolRequest& request) {
  if (request.arguments.empty()) return Error{"expected a target to query"};
  const Graph& graph = workspace.graph();
  for (const std::string& name : request.arguments) {
    ASSIGN_OR_RETURN(const NodeId node, FindTarget(workspace, name));
    Print(Concat(graph.Path(node), ":\n"));
    if (const EdgeId edge = graph.Producer(node); edge != kNone<EdgeId>) {
      LoadDyndepOrWarn(workspace, edge);
      PrintProducer(graph, edge);
    }
    PrintUsers(graph, node);
  }
  return 0;
}

}  // namespace headroom
