#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

// Where this process stands in the cgroup hierarchy of one controller.
struct CgroupPlace {
  bool v2 = false;
  // Our own cgroup, then each ancestor up to the mount point. A container may hide further ones.
  std::vector<std::string> directories;
};

// From the contents of /proc/self/cgroup and /proc/self/mountinfo.
std::optional<CgroupPlace> LocateCgroup(std::string_view controller, std::string_view memberships,
                                        std::string_view mounts);

// `root` is put before "/proc" and before each directory.
std::optional<CgroupPlace> FindCgroup(std::string_view controller, const std::string& root = "");

}  // namespace headroom
