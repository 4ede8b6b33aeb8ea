#include "platform/cgroups.h"

#include "base/text.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

bool CommaListHas(std::string_view list, std::string_view item) {
  while (!list.empty()) {
    if (TakeUntil(list, ',') == item) return true;
  }
  return false;
}

struct Membership {
  bool v2;
  std::string_view path;
};

// Lines are "ID:CONTROLLERS:PATH". A controller that no v1 hierarchy holds belongs to v2.
std::optional<Membership> FindMembership(std::string_view controller, std::string_view text) {
  std::optional<Membership> unified;
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, '\n');
    const std::string_view id = TakeUntil(line, ':');
    if (CommaListHas(TakeUntil(line, ':'), controller)) return Membership{false, line};
    if (id == "0") unified = Membership{true, line};
  }
  return unified;
}

// mountinfo writes a space as \040. The result has no final slash, so the root is empty.
std::string MountPath(std::string_view field) {
  std::string path;
  for (size_t i = 0; i < field.size(); ++i) {
    const std::optional<uint8_t> code =
        field[i] == '\\' ? ParseInteger<uint8_t>(field.substr(i + 1, 3), 8) : std::nullopt;
    path += code ? static_cast<char>(*code) : field[i];
    if (code) i += 3;
  }
  if (path.ends_with('/')) path.pop_back();
  return path;
}

struct CgroupMount {
  std::string root;  // The cgroup that appears at `point`.
  std::string point;
};

// "ID PARENT DEVICE ROOT POINT OPTIONS [TAG]... - TYPE SOURCE SUPER-OPTIONS"
std::optional<CgroupMount> ParseMount(std::string_view line, bool v2, std::string_view controller) {
  const size_t dash = line.find(v2 ? " - cgroup2 " : " - cgroup ");
  if (dash == std::string_view::npos) return std::nullopt;
  if (!v2 && !CommaListHas(line.substr(line.rfind(' ') + 1), controller)) return std::nullopt;
  for (int skipped = 0; skipped < 3; ++skipped) TakeWord(line);
  return CgroupMount{.root = MountPath(TakeWord(line)), .point = MountPath(TakeWord(line))};
}

}  // namespace

std::optional<CgroupPlace> LocateCgroup(std::string_view controller, std::string_view memberships,
                                        std::string_view mounts) {
  const std::optional<Membership> own = FindMembership(controller, memberships);
  if (!own) return std::nullopt;
  const std::string path = Concat(own->path, '/');
  if (Contains(path, "/../")) return std::nullopt;  // Outside our cgroup namespace.

  // Take the mount that shows the most ancestors, unless a later one covers it.
  std::optional<CgroupMount> best;
  while (!mounts.empty()) {
    std::optional<CgroupMount> mount = ParseMount(TakeUntil(mounts, '\n'), own->v2, controller);
    if (!mount || !path.starts_with(mount->root + '/')) continue;
    if (!best || mount->point == best->point || mount->root.size() < best->root.size()) {
      best = std::move(mount);
    }
  }
  if (!best) return std::nullopt;

  CgroupPlace place{.v2 = own->v2, .directories = {best->point}};
  for (const std::string_view name : Split(std::string_view(path).substr(best->root.size()), "/")) {
    place.directories.insert(place.directories.begin(), Concat(place.directories[0], '/', name));
  }
  return place;
}

std::optional<CgroupPlace> FindCgroup(std::string_view controller, const std::string& root) {
  std::optional<CgroupPlace> place =
      LocateCgroup(controller, KernelFile(root + "/proc/self/cgroup").ReadAll(),
                   KernelFile(root + "/proc/self/mountinfo").ReadAll());
  if (!place) return std::nullopt;
  for (std::string& directory : place->directories) directory.insert(0, root);
  return place;
}

}  // namespace headroom
