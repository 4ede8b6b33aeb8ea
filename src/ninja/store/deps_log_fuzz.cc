#include "ninja/store/deps_log.h"

#include <cstdlib>

// The input is what follows the header.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  const Result<Directory> unused = Directory::Open(".");
  Graph graph{GraphTables()};
  DepsLog log(*unused, "unused", graph);
  if (log.Parse({data, size}) > size) std::abort();
  for (const NodeId output : log.Outputs()) {
    const std::optional<DepsRecord> record = log.Find(output);
    if (!record) std::abort();
    for (const NodeId input : record->inputs) {
      if (graph.Find(graph.Path(input)) != input) std::abort();
    }
  }
  return 0;
}
