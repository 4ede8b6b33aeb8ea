#include "ninja/store/workspace.h"
#include "ninja/tools/stock_tools.h"

namespace headroom {

Result<int> RunRecompact(Workspace& workspace, const ToolRequest& /*request*/) {
  RETURN_IF_ERROR(workspace.Recompact());
  return 0;
}

}  // namespace headroom
