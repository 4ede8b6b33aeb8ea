#include "base/version.h"

#include "base/text.h"

namespace headroom {

std::string_view FullVersion() {
  static const std::string kFull = Concat(kNinjaVersion, ".headroom-", kHeadroomVersion);
  return kFull;
}

}  // namespace headroom
