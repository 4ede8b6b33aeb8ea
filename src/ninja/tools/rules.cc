#include <map>

#include "base/text.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"

namespace headroom {
namespace {

constexpr std::string_view kRulesUsage = R"(usage: ninja -t rules [options]

options:
  -d     also print the description of the rule
  -h     print this message
)";

}  // namespace

Result<int> RunRules(Workspace& workspace, const ToolRequest& request) {
  const auto arguments = ParseToolArguments("rules", request.arguments, {{'d'}}, kRulesUsage);
  if (!arguments) return 1;
  const Graph& graph = workspace.graph();
  std::map<std::string_view, RuleId> rules;
  for (const RuleId rule : graph.Rules()) {
    if (graph.IsTopLevel(rule)) rules.emplace(graph.RuleName(rule), rule);
  }
  for (const auto& [name, rule] : rules) {
    const std::optional<std::string> description =
        arguments->Has('d') ? graph.Unexpanded(rule, Key::kDescription) : std::nullopt;
    Print(Concat(name, description ? ": " + *description : "", '\n'));
  }
  return 0;
}

}  // namespace headroom
