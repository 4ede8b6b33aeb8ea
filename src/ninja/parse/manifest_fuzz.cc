#include "ninja/parse/manifest.h"

#include <cstdlib>

#include "base/text.h"
#include "ninja/graph/graph.h"

// Form feeds divide the input into files, which are served in turn whatever name is asked for.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  std::string_view files(data, size);
  const auto read = [&](const std::string&, const auto& parse) -> Result<> {
    if (files.empty()) return Error{"no more files"};
    parse(std::string(TakeUntil(files, '\f')));
    return {};
  };
  std::vector<std::string> warnings;
  Result<GraphTables> tables = ParseManifest("build.ninja", read, {size % 2 == 0}, warnings);
  if (!tables.ok()) return 0;
  if (!tables->IsSound()) std::abort();
  const Graph graph(*std::move(tables));
  (void)graph.DefaultTargets();
  for (const EdgeId edge : graph.Edges()) {
    (void)graph.Evaluate(edge, Key::kDescription);
    if (graph.Producer(graph.Find(graph.Path(graph.Outputs(edge).back()))) != edge) std::abort();
  }
  return 0;
}
