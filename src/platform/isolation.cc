#include "platform/isolation.h"

#ifdef HEADROOM_HAVE_LIBCGROUP

#include <fcntl.h>
#include <libcgroup.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "platform/cgroups.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

Fd OpenControl(const std::string& path) { return Fd(::open(path.c_str(), O_WRONLY | O_CLOEXEC)); }

bool WriteControl(const std::string& path, std::string_view value) {
  const Fd file = OpenControl(path);
  return file.valid() && ::write(file.get(), value.data(), value.size()) >= 0;
}

Error CgroupError(const std::string& directory, const char* cause) {
  return {Concat("cannot make a cgroup in ", directory, ": ", cause)};
}

}  // namespace

// What was changed, so that it can be undone.
struct Isolation::Groups {
  Result<> EnableController();
  Result<> MakeChild(const std::string& directory, const CgroupPlace& place, Bytes limit);
  ~Groups();

  std::string own;
  std::string lodging;  // Where this process stays meanwhile, if it had to leave `own`.
  bool enabled_controller = false;
  cgroup* child = nullptr;
};

// Under v2 a cgroup cannot both hold processes and give its children a controller. We step aside
// if we are the only one; we never move others.
Result<> Isolation::Groups::EnableController() {
  const std::string control = own + "/cgroup.subtree_control";
  if (Contains(KernelFile(control).ReadAll(), "memory")) return {};
  if (KernelFile(own + "/cgroup.procs").ReadAll() != Concat(::getpid(), '\n')) {
    return CgroupError(own, "other processes are in it");
  }
  const std::string directory = Concat(own, "/ninja-", ::getpid());
  if (::mkdir(directory.c_str(), 0755) != 0) return CgroupError(own, std::strerror(errno));
  lodging = directory;
  enabled_controller =
      WriteControl(lodging + "/cgroup.procs", "0") && WriteControl(control, "+memory");
  if (!enabled_controller) return CgroupError(own, std::strerror(errno));
  return {};
}

Result<> Isolation::Groups::MakeChild(const std::string& directory, const CgroupPlace& place,
                                      Bytes limit) {
  int status = cgroup_init();
  if (status != 0) return CgroupError(own, cgroup_strerror(status));
  // cgroup_create_cgroup() writes to every ancestor, which the user of a delegated cgroup may not.
  if (::mkdir(directory.c_str(), 0755) != 0) return CgroupError(own, std::strerror(errno));
  child = cgroup_new_cgroup(directory.substr(place.directories.back().size() + 1).c_str());
  status = cgroup_add_value_int64(cgroup_add_controller(child, "memory"),
                                  place.v2 ? "memory.max" : "memory.limit_in_bytes", limit.count());
  if (status == 0) status = cgroup_modify_cgroup(child);
  if (status != 0) return CgroupError(own, cgroup_strerror(status));
  return {};
}

Isolation::Groups::~Groups() {
  if (enabled_controller) WriteControl(own + "/cgroup.subtree_control", "-memory");
  if (child != nullptr) {
    // This moves any server that a job left running up to our own cgroup.
    cgroup_delete_cgroup_ext(child, CGFLAG_DELETE_RECURSIVE | CGFLAG_DELETE_IGNORE_MIGRATION);
    cgroup_free(&child);
  }
  if (lodging.empty()) return;
  const std::string lodgers = KernelFile(lodging + "/cgroup.procs").ReadAll();
  for (const std::string_view pid : Split(lodgers, "\n")) WriteControl(own + "/cgroup.procs", pid);
  ::rmdir(lodging.c_str());
}

Result<std::unique_ptr<Isolation>> Isolation::Create(Bytes limit) {
  const std::optional<CgroupPlace> place = FindCgroup("memory");
  if (!place) return Error{"no memory cgroup is mounted"};
  std::unique_ptr<Isolation> isolation(new Isolation);
  Groups& groups = *isolation->groups_;
  groups.own = place->directories.front();
  if (::access(groups.own.c_str(), W_OK) != 0) return CgroupError(groups.own, std::strerror(errno));
  if (place->v2) RETURN_IF_ERROR(groups.EnableController());

  isolation->directory_ = Concat(groups.own, "/ninja-", ::getpid(), "-jobs");
  RETURN_IF_ERROR(groups.MakeChild(isolation->directory_, *place, limit));
  isolation->procs_ = OpenControl(isolation->directory_ + "/cgroup.procs");
  if (!isolation->procs_.valid()) return CgroupError(groups.own, std::strerror(errno));
  return isolation;
}

}  // namespace headroom

#else

namespace headroom {

struct Isolation::Groups {};

Result<std::unique_ptr<Isolation>> Isolation::Create(Bytes /*limit*/) {
  return Error{"this ninja was built without libcgroup"};
}

}  // namespace headroom

#endif

namespace headroom {

Isolation::Isolation() : groups_(std::make_unique<Groups>()) {}
Isolation::~Isolation() = default;

bool Isolation::IsOne(std::string_view directory) {
  const std::string_view name = directory.substr(directory.rfind('/') + 1);
  return name.starts_with("ninja-") && name.ends_with("-jobs");
}

}  // namespace headroom
