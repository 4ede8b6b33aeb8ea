// -t clean and -t cleandead.
#include <cstdio>
#include <tuple>
#include <unordered_set>

#include "base/path.h"
#include "base/text.h"
#include "ninja/parse/dyndep.h"
#include "ninja/store/workspace.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "ninja/tools/walk.h"

namespace headroom {
namespace {

constexpr std::string_view kCleanUsage = R"(usage: ninja -t clean [options] [targets]

options:
  -g     also clean files marked as ninja generator output
  -r     interpret targets as a list of rules to clean instead
)";

// Removes files and reports on them. A failure is printed, and the cleaning goes on.
class Cleaner {
 public:
  Cleaner(Workspace& workspace, const ToolRequest& request)
      : workspace_(workspace),
        graph_(workspace.graph()),
        dry_run_(request.dry_run),
        verbose_(request.verbose || request.dry_run) {
    Print(verbose_ ? "Cleaning...\n" : "Cleaning... ");
    std::fflush(stdout);
    for (const EdgeId edge : graph_.Edges()) {
      // A dyndep file that is missing or broken names no outputs to remove.
      std::ignore =
          LoadDyndepFile(workspace.directory(), workspace.graph(), graph_.DyndepFile(edge));
    }
  }

  void CleanAll(bool generators_too) {
    for (const EdgeId edge : graph_.Edges()) {
      if (graph_.IsPhony(edge) || (graph_.IsGenerator(edge) && !generators_too)) continue;
      for (const NodeId output : graph_.Outputs(edge)) Remove(graph_.Path(output));
      RemoveSideFiles(edge);
    }
  }

  void CleanTarget(std::string_view name) {
    if (name.empty()) return Fail({"failed to canonicalize '': empty path"});
    const std::string path = CanonicalPath(name);
    const NodeId target = graph_.Find(path);
    if (target == kNone<NodeId>) return Fail({Concat("unknown target '", path, "'")});
    Announce("Target ", path);
    WalkInputs(graph_, {&target, 1}, [&](NodeId node, size_t) {
      const EdgeId edge = graph_.Producer(node);
      if (edge == kNone<EdgeId> || !walked_.Insert(node)) return false;
      if (!graph_.IsPhony(edge)) RemoveOutput(node);
      return true;
    });
  }

  void CleanRule(std::string_view name) {
    if (!IsTopLevelRule(name)) return Fail({Concat("unknown rule '", name, "'")});
    Announce("Rule ", name);
    for (const EdgeId edge : graph_.Edges()) {
      if (graph_.RuleName(graph_.RuleOf(edge)) != name) continue;
      for (const NodeId output : graph_.Outputs(edge)) RemoveOutput(output);
    }
  }

  void CleanDead() {
    const std::vector<bool> consumed = graph_.ConsumedNodes();
    for (const LogEntry& entry : workspace_.build_log().entries()) {
      const NodeId node = graph_.Find(entry.output);
      const bool in_use = node != kNone<NodeId> &&
                          (graph_.Producer(node) != kNone<EdgeId> || consumed[Index(node)]);
      if (!in_use) Remove(entry.output);
    }
  }

  // Returns the exit status.
  int Finish() const {
    Print(Concat(removed_count_, " files.\n"));
    return failed_ ? 1 : 0;
  }

 private:
  bool IsTopLevelRule(std::string_view name) const {
    for (const RuleId rule : graph_.Rules()) {
      if (graph_.IsTopLevel(rule) && graph_.RuleName(rule) == name) return true;
    }
    return false;
  }

  void RemoveOutput(NodeId output) {
    Remove(graph_.Path(output));
    RemoveSideFiles(graph_.Producer(output));
  }

  void RemoveSideFiles(EdgeId edge) {
    for (const Key key : {Key::kDepfile, Key::kRspfile}) {
      const Result<std::string> path = graph_.Evaluate(edge, key);
      if (!path.ok()) return Fail(path.error());
      if (!path->empty()) Remove(*path);
    }
  }

  void Remove(std::string_view path) {
    if (!tried_.emplace(path).second) return;
    const Result<bool> removed = dry_run_ ? Exists(path) : workspace_.directory().Remove(path);
    if (!removed.ok()) return Fail(removed.error());
    if (!*removed) return;
    ++removed_count_;
    Announce("Remove ", path);
  }

  Result<bool> Exists(std::string_view path) const {
    ASSIGN_OR_RETURN(const Timestamp mtime, workspace_.directory().Mtime(path));
    return mtime != 0;
  }

  void Announce(std::string_view label, std::string_view name) const {
    if (verbose_) Print(Concat(label, name, '\n'));
  }

  void Fail(const Error& error) {
    PrintError(error);
    failed_ = true;
  }

  const Workspace& workspace_;
  const Graph& graph_;
  const bool dry_run_;
  const bool verbose_;
  IdSet<NodeId> walked_;
  std::unordered_set<std::string> tried_;
  size_t removed_count_ = 0;
  bool failed_ = false;
};

}  // namespace

Result<int> RunClean(Workspace& workspace, const ToolRequest& request) {
  const auto arguments =
      ParseToolArguments("clean", request.arguments, {{'g'}, {'r'}}, kCleanUsage);
  if (!arguments) return 1;
  const bool by_rule = arguments->Has('r');
  if (by_rule && arguments->operands.empty()) return Error{"expected a rule to clean"};

  Cleaner cleaner(workspace, request);
  if (arguments->operands.empty()) cleaner.CleanAll(/*generators_too=*/arguments->Has('g'));
  for (const std::string& name : arguments->operands) {
    by_rule ? cleaner.CleanRule(name) : cleaner.CleanTarget(name);
  }
  return cleaner.Finish();
}

Result<int> RunCleanDead(Workspace& workspace, const ToolRequest& request) {
  Cleaner cleaner(workspace, request);
  cleaner.CleanDead();
  return cleaner.Finish();
}

}  // namespace headroom
