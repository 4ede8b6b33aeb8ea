// -t inputs and -t multi-inputs.
#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "ninja/plan/targets.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/walk.h"

namespace headroom {
namespace {

constexpr std::string_view kInputsUsage = R"(Usage '-t inputs [options] [targets]

List all inputs used for a set of targets, sorted in dependency order.
Note that by default, results are shell escaped, and sorted alphabetically,
and never include validation target paths.

Options:
  -h, --help          Print this message.
  -0, --print0            Use \0, instead of \n as a line terminator.
  -E, --no-shell-escape   Do not shell escape the result.
  -d, --dependency-order  Sort results by dependency order.
)";

constexpr std::string_view kMultiInputsUsage = R"(Usage '-t multi-inputs [options] [targets]

Print one or more sets of inputs required to build targets, sorted in dependency order.
The tool works like inputs tool but with addition of the target for each line.
The output will be a series of lines with the following elements:
<target> <delimiter> <input> <terminator>
Note that a given input may appear for several targets if it is used by more than one targets.
Options:
  -h, --help                   Print this message.
  -d  --delimiter=DELIM        Use DELIM instead of TAB for field delimiter.
  -0, --print0                 Use \0, instead of \n as a line terminator.
)";

// Each path comes after its own inputs. A target is listed only if it is also an input.
std::vector<std::string> TransitiveInputs(const Graph& graph, std::span<const NodeId> targets) {
  std::vector<std::string> paths;
  IdSet<NodeId> seen;
  const auto enter = [&](NodeId node, size_t) { return seen.Insert(node); };
  const auto leave = [&](NodeId node) {
    const EdgeId edge = graph.Producer(node);
    if (edge == kNone<EdgeId> || !graph.IsPhony(edge)) paths.emplace_back(graph.Path(node));
  };
  for (const NodeId target : targets) {
    const EdgeId edge = graph.Producer(target);
    if (edge != kNone<EdgeId>) WalkInputs(graph, graph.Inputs(edge), enter, leave);
  }
  return paths;
}

char Terminator(const ToolArguments& arguments) { return arguments.Has('0') ? '\0' : '\n'; }

}  // namespace

Result<int> RunInputs(Workspace& workspace, const ToolRequest& request) {
  const auto arguments = ParseToolArguments(
      "inputs", request.arguments,
      {{'0', "print0"}, {'E', "no-shell-escape"}, {'d', "dependency-order"}}, kInputsUsage);
  if (!arguments) return 1;
  ASSIGN_OR_RETURN(const auto targets, FindTargets(workspace, arguments->operands));
  std::vector<std::string> paths = TransitiveInputs(workspace.graph(), targets);
  if (!arguments->Has('E')) {
    for (std::string& path : paths) path = ShellQuoted(path);
  }
  if (!arguments->Has('d')) std::sort(paths.begin(), paths.end());
  for (const std::string& path : paths) Print(path + Terminator(*arguments));
  return 0;
}

Result<int> RunMultiInputs(Workspace& workspace, const ToolRequest& request) {
  const auto arguments =
      ParseToolArguments("multi-inputs", request.arguments,
                         {{'d', "delimiter", true}, {'0', "print0"}}, kMultiInputsUsage);
  if (!arguments) return 1;
  ASSIGN_OR_RETURN(const auto targets, FindTargets(workspace, arguments->operands));
  const Graph& graph = workspace.graph();
  const std::string delimiter = arguments->ValueOr('d', "\t");
  for (const NodeId target : targets) {
    for (const std::string& path : TransitiveInputs(graph, {&target, 1})) {
      Print(Concat(graph.Path(target), delimiter, path, Terminator(*arguments)));
    }
  }
  return 0;
}

}  // namespace headroom
