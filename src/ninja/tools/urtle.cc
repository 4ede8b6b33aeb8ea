#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"

namespace headroom {

Result<int> RunUrtle(const ToolRequest& /*request*/) {
  Print(R"picture(
  =========== MAX HEADROOM 2 GiB ===========
  ||                                      ||
  ||          _.-+-+-+-._                 ||
  ||        .'\_/ \_/ \_/`.    .--.       ||
  ||       /\_/ \_/ \_/ \_/\~~(=oo=)      ||
  ||     <(_________________)__`--'       ||
  ||        /_/|_|     |_|\_\             ||

               It will fit.
)picture");
  return 0;
}

}  // namespace headroom
