#pragma once

#include <string>

namespace headroom {

// How many cores' worth of time this process may use: the least of its affinity mask and the quota
// of its cgroup and of each ancestor. A quota makes it fractional, and perhaps less than one.
// `root` is put before "/proc" and "/sys".
double UsableCpus(const std::string& root = "");

}  // namespace headroom
