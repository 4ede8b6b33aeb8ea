#include "platform/children.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <vector>

#include "base/text.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

struct CollectedByTracers {
  std::mutex mutex;
  std::vector<ChildEnd> ends;

  static CollectedByTracers& Get() {
    static CollectedByTracers all;
    return all;
  }

  // `pid` is zero for any.
  std::optional<ChildEnd> Take(pid_t pid) {
    const auto found = std::ranges::find_if(
        ends, [pid](const ChildEnd& end) { return pid == 0 || end.pid == pid; });
    if (found == ends.end()) return std::nullopt;
    const ChildEnd end = *found;
    ends.erase(found);
    return end;
  }
};

bool ShowsEnd(const siginfo_t& info) { return info.si_pid != 0 && info.si_code != CLD_TRAPPED; }

std::optional<ChildEnd> Reap(pid_t pid) {
  ChildEnd end{.pid = pid};
  if (::wait4(pid, &end.status, WNOHANG | __WALL, &end.usage) != pid) return std::nullopt;
  return end;
}

}  // namespace

std::optional<ChildEnd> CollectChild(pid_t pid, bool wait) {
  CollectedByTracers& collected = CollectedByTracers::Get();
  while (true) {
    siginfo_t info{};
    const bool failed = ::waitid(P_PID, pid, &info, WEXITED | WNOWAIT | (wait ? 0 : WNOHANG)) != 0;
    const bool is_unknown = failed && errno != EINTR;
    const std::lock_guard lock(collected.mutex);
    if (std::optional<ChildEnd> end = collected.Take(pid)) return end;
    // A host that reaps every child leaves the status unknown, which must not pass for success.
    if (is_unknown) return ChildEnd{.pid = pid, .status = 1 << 8};
    if (std::optional<ChildEnd> end = ShowsEnd(info) ? Reap(pid) : std::nullopt) return end;
    if (!wait) return std::nullopt;
  }
}

std::optional<ChildEnd> CollectAnyChild() {
  CollectedByTracers& collected = CollectedByTracers::Get();
  const std::lock_guard lock(collected.mutex);
  if (std::optional<ChildEnd> end = collected.Take(0)) return end;
  siginfo_t info{};
  ::waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | WNOHANG | __WNOTHREAD);
  return ShowsEnd(info) ? Reap(info.si_pid) : std::nullopt;
}

Fd EndOfProcess(pid_t pid) {
  constexpr int kPidfdOpen = 434;  // On every architecture; older headers lack the name.
  return Fd(static_cast<int>(::syscall(kPidfdOpen, pid, 0)));
}

void CollectTracee(pid_t thread) {
  CollectedByTracers& collected = CollectedByTracers::Get();
  const std::lock_guard lock(collected.mutex);
  const std::string status = KernelFile(Concat("/proc/", thread, "/status")).ReadAll();
  const bool is_child =
      FindNumber(status, "PPid:") == ::getpid() && FindNumber(status, "Tgid:") == thread;
  const std::optional<ChildEnd> end = Reap(thread);
  if (end && is_child) collected.ends.push_back(*end);
}

}  // namespace headroom
