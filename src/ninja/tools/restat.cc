#include "base/text.h"
#include "ninja/store/build_log.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/stock_tools.h"

namespace headroom {

// Generators run this while the manifest may be half written, so it reads only the log.
Result<int> RunRestat(const ToolRequest& request) {
  const auto arguments =
      ParseToolArguments("restat", request.arguments, {}, "usage: ninja -t restat [outputs]\n");
  if (!arguments) return 1;
  ASSIGN_OR_RETURN(const Directory directory, Directory::Open("."));
  BuildLog log(directory, std::string(kBuildLogName));
  std::vector<std::string> unreported_warnings;
  if (const Result<> loaded = log.Load(unreported_warnings); !loaded.ok()) {
    return Error{Concat("loading build log ", log.path(), ": ", loaded.error().message)};
  }
  if (!log.existed()) return 0;
  if (const Result<> rewritten = log.Restat(arguments->operands); !rewritten.ok()) {
    return Error{"failed recompaction: " + rewritten.error().message};
  }
  return 0;
}

}  // namespace headroom
