// Build tools put the Python and the processor that they build for into the names of outputs.
#pragma once

#include <string>
#include <string_view>

namespace headroom {

// The name without them: "k.cpython-312-x86_64-linux-gnu.so.p/a.o" becomes "k.so.p/a.o".
std::string WithoutPlatformTags(std::string_view name);

}  // namespace headroom
