// Draws the graph in Graphviz's language.
#include "base/text.h"
#include "ninja/plan/targets.h"
#include "ninja/tools/load.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/walk.h"

namespace headroom {
namespace {

// Ninja names vertices by their addresses, and readers of its output expect that shape.
std::string Vertex(NodeId node) { return Concat("\"0x1", Index(node), '"'); }
std::string Vertex(EdgeId edge) { return Concat("\"0x2", Index(edge), '"'); }

void DrawNode(const Graph& graph, NodeId node) {
  std::string label;
  for (const char c : graph.Path(node)) {
    if (c == '"') label += '\\';
    label += c == '\\' ? '/' : c;
  }
  Print(Concat(Vertex(node), " [label=\"", label, "\"]\n"));
}

void DrawEdge(const Graph& graph, EdgeId edge) {
  const Links links = graph.LinksOf(edge);
  const std::string_view rule = graph.RuleName(graph.RuleOf(edge));
  if (links.Inputs().size() == 1 && links.Outputs().size() == 1) {
    return Print(Concat(Vertex(links.Inputs()[0]), " -> ", Vertex(links.Outputs()[0]),
                        " [label=\" ", rule, "\"]\n"));
  }
  Print(Concat(Vertex(edge), " [label=\"", rule, "\", shape=ellipse]\n"));
  for (const NodeId output : links.Outputs()) {
    Print(Concat(Vertex(edge), " -> ", Vertex(output), '\n'));
  }
  const auto draw_inputs = [&](Graph::Nodes inputs, std::string_view style) {
    for (const NodeId input : inputs) {
      Print(Concat(Vertex(input), " -> ", Vertex(edge), " [arrowhead=none", style, "]\n"));
    }
  };
  draw_inputs(links.DirtyingInputs(), "");
  draw_inputs(links.OrderOnlyInputs(), " style=dotted");
}

}  // namespace

Result<int> RunGraph(Workspace& workspace, const ToolRequest& request) {
  ASSIGN_OR_RETURN(const auto targets, FindTargets(workspace, request.arguments));
  const Graph& graph = workspace.graph();
  Print(R"(digraph ninja {
rankdir="LR"
node [fontsize=10, shape=box, height=0.25]
edge [fontsize=10]
)");
  IdSet<NodeId> drawn_nodes;
  IdSet<EdgeId> drawn_edges;
  WalkInputs(graph, targets, [&](NodeId node, size_t) {
    if (!drawn_nodes.Insert(node)) return false;
    DrawNode(graph, node);
    const EdgeId edge = graph.Producer(node);
    if (edge == kNone<EdgeId> || !drawn_edges.Insert(edge)) return false;
    LoadDyndepOrWarn(workspace, edge);
    DrawEdge(graph, edge);
    return true;
  });
  Print("}\n");
  return 0;
}

}  // namespace headroom
