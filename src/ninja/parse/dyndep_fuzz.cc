#include "ninja/parse/dyndep.h"

#include "ninja/parse/manifest.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  const auto read = [](const std::string&, const auto& parse) -> Result<> {
    parse("dyndep = dd\nbuild a | b: phony in || dd |@ v\nbuild c: phony dd\n");
    return {};
  };
  std::vector<std::string> warnings;
  Graph graph(*ParseManifest("build.ninja", read, {}, warnings));
  const Result<std::vector<DyndepAddition>> additions =
      ParseDyndep("dd", std::string(data, size), graph);
  if (!additions.ok()) return 0;
  for (const DyndepAddition& addition : *additions) (void)graph.Extend(addition);
  (void)graph.Roots();
  return 0;
}
