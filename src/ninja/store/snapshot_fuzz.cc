#include "ninja/store/snapshot.h"

#include "ninja/graph/graph.h"

// Whatever passes the bounds checks must be safe to use, even were its checksum right by chance.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  std::optional<GraphSnapshot> snapshot = DecodeUncheckedSnapshot({data, size});
  if (!snapshot) return 0;
  Graph graph(std::move(snapshot->tables));
  (void)graph.DefaultTargets();
  graph.Intern(graph.BuildDir());
  for (const RuleId rule : graph.Rules()) graph.Unexpanded(rule, Key::kCommand);
  for (const EdgeId edge : graph.Edges()) {
    (void)graph.Evaluate(edge, Key::kCommand);
    (void)graph.CheckExpandable(edge);
    graph.Intern(graph.GetPool(graph.PoolOf(edge)).name);
    graph.IsPendingDyndep(graph.DyndepFile(edge));
    for (const NodeId input : graph.Inputs(edge)) graph.Consumers(graph.Intern(graph.Path(input)));
  }
  return 0;
}
