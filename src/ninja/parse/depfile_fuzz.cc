#include "ninja/parse/depfile.h"

#include <cstdlib>

#include "base/path.h"
#include "ninja/parse/show_includes.h"

// Both ways in which a compiler reports headers, and what is then done to their paths.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  const std::string text(data, size);
  FilterShowIncludes(text, "");
  const Result<Depfile> depfile = ParseDepfile(text);
  if (!depfile.ok()) return 0;
  for (const std::string& prerequisite : depfile->prerequisites) {
    const std::string path = CanonicalPath(prerequisite);
    // The added component keeps the shortcut for canonical paths from being taken.
    if (path.empty() || path != CanonicalPath(prerequisite + "/.") || path != CanonicalPath(path)) {
      std::abort();
    }
  }
  return 0;
}
