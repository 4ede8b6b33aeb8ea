#include "platform/proc_fs.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/duration.h"
#include "base/text.h"

namespace headroom {
namespace {

using ProcPath = std::array<char, 64>;

ProcPath PathOf(pid_t pid, const char* name) {
  ProcPath path{};
  std::snprintf(path.data(), path.size(), "%d/%s", pid, name);
  return path;
}

std::string LinkOf(pid_t pid, std::string_view name) {
  std::array<char, 4096> target{};
  const ssize_t size =
      ::readlink(Concat("/proc/", pid, '/', name).c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// As getdents64 writes it. readdir would allocate a buffer for each directory.
struct RawDirectoryEntry {
  uint64_t inode;
  int64_t offset;
  uint16_t length;
  uint8_t type;
  char name;  // The first of its characters.
};

}  // namespace

std::optional<ProcessStat> ParseProcessStat(std::string_view text) {
  // The name, in parentheses, may hold anything: spaces, parentheses and line ends too.
  const size_t name_end = text.rfind(')');
  if (name_end == std::string_view::npos || name_end == 0) return std::nullopt;
  std::array<char, 16> name{};
  text.substr(0, name_end)
      .copy(name.data(), name.size() - 1, std::min(text.find('('), name_end - 1) + 1);
  text.remove_prefix(name_end + 1);
  const std::string_view state = TakeWord(text);

  std::array<int64_t, 25> field{};  // Numbered as in proc(5). Those we need are never negative.
  for (size_t i = 4; i < field.size(); ++i) {
    if (text.empty()) return std::nullopt;
    field[i] = TakeNumber(text).value_or(0);
  }
  constexpr int64_t kForkedWithoutExec = 0x40;
  return ProcessStat{.name = name,
                     .state = state[0],
                     .parent = static_cast<pid_t>(field[4]),
                     .group = static_cast<pid_t>(field[5]),
                     .session = static_cast<pid_t>(field[6]),
                     .forked = (field[9] & kForkedWithoutExec) != 0,
                     .threads = static_cast<int>(field[20]),
                     .faults = field[10] + field[12],
                     .cpu_ticks = field[14] + field[15] + field[16] + field[17],
                     .user_ticks = field[14] + field[16],
                     .start_ticks = field[22],
                     .resident_pages = field[24]};
}

std::optional<ResidentPages> ParseResidentPages(std::string_view statm) {
  TakeWord(statm);
  const std::optional<int64_t> resident = TakeNumber(statm);
  const std::optional<int64_t> shared = TakeNumber(statm);
  if (!resident || !shared) return std::nullopt;
  return ResidentPages{.anonymous = std::max<int64_t>(0, *resident - *shared), .mapped = *shared};
}

ProcFs::ProcFs(const std::string& root) {
  Fd directory(::open((root + "/proc").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // After `unshare --pid` it may be the /proc of another namespace, whose pids are not ours.
  const ssize_t size = ::readlinkat(directory.get(), "self", buffer_.data(), buffer_.size());
  const pid_t self = ::getpid();
  if (size <= 0 || ParseInteger<pid_t>({buffer_.data(), static_cast<size_t>(size)}) != self) return;
  directory_ = std::move(directory);
  lists_children_ = OpenOfThread(self, self, "children").exists();
}

bool ProcFs::OutOfResources() { return errno == EMFILE || errno == ENFILE || errno == ENOMEM; }

KernelFile ProcFs::Open(pid_t pid, const char* name) const {
  return {directory_, PathOf(pid, name).data()};
}

KernelFile ProcFs::OpenOfThread(pid_t pid, pid_t thread, const char* name) const {
  ProcPath path{};
  std::snprintf(path.data(), path.size(), "%d/task/%d/%s", pid, thread, name);
  return {directory_, path.data()};
}

std::optional<ProcessStat> ProcFs::ReadStat(const KernelFile& stat) {
  return ParseProcessStat(stat.Read(buffer_));
}

std::optional<ResidentPages> ProcFs::ReadPages(const KernelFile& statm) {
  return ParseResidentPages(statm.Read(buffer_));
}

void ProcFs::List(const char* path, std::vector<Entry>& entries) {
  entries.clear();
  const Fd directory(::openat(directory_.get(), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (;;) {
    const auto size = ::syscall(SYS_getdents64, directory.get(), buffer_.data(), buffer_.size());
    if (size <= 0) return;
    for (size_t offset = 0; offset < static_cast<size_t>(size);) {
      const auto* const entry = reinterpret_cast<const RawDirectoryEntry*>(&buffer_[offset]);
      const char* const name = &buffer_[offset + offsetof(RawDirectoryEntry, name)];
      if (const auto pid = ParseInteger<pid_t>(name)) entries.push_back({*pid, entry->inode});
      offset += entry->length;
    }
  }
}

std::span<const ProcFs::Entry> ProcFs::Threads(pid_t pid, const ProcessStat& stat) {
  if (stat.threads > 1) {
    List(PathOf(pid, "task").data(), threads_);
  } else {
    threads_.assign(1, {pid, 0});
  }
  return threads_;
}

ProcFs::ThreadStates ProcFs::ReadThreadStates(pid_t pid, const ProcessStat& stat) {
  ThreadStates states;
  for (const Entry& thread : Threads(pid, stat)) {
    const std::optional<ProcessStat> own =
        thread.pid == pid ? stat : ReadStat(OpenOfThread(pid, thread.pid, "stat"));
    if (own && own->state == 'R') ++states.runnable;
    if (own && own->state == 'D') ++states.in_io;
  }
  return states;
}

std::span<const pid_t> ProcFs::Children(pid_t pid, const ProcessStat& stat,
                                        const KernelFile& kept) {
  children_.clear();
  for (const Entry& thread : Threads(pid, stat)) {
    std::string_view text = thread.pid == pid && kept.exists()
                                ? kept.Read(buffer_)
                                : OpenOfThread(pid, thread.pid, "children").Read(buffer_);
    while (const auto child = TakeNumber(text)) children_.push_back(static_cast<pid_t>(*child));
  }
  return children_;
}

std::span<const ProcFs::Sighting> ProcFs::Newcomers() {
  newcomers_.clear();
  List(".", listed_);
  if (listed_.empty()) return {};
  std::sort(listed_.begin(), listed_.end());
  for (Entry& entry : listed_) {
    if (std::binary_search(seen_.begin(), seen_.end(), entry)) continue;
    if (const std::optional<ProcessStat> stat = ReadStat(Open(entry.pid, "stat"))) {
      newcomers_.push_back({entry.pid, *stat});
    } else if (OutOfResources()) {
      entry.inode = 0;  // Try it again next time.
    }
  }
  seen_.swap(listed_);
  return newcomers_;
}

void ProcFs::Signal(pid_t pid, int64_t start_ticks, int signal) {
  // The directory serves as a pidfd, so the process that is checked is the one that is signalled.
  const Fd process(
      ::openat(directory_.get(), PathOf(pid, "").data(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const std::optional<ProcessStat> stat = ReadStat(KernelFile(process, "stat"));
  if (!stat || stat->start_ticks != start_ticks) return;
#ifdef SYS_pidfd_send_signal
  if (::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0) == 0) return;
  if (errno == ESRCH) return;
#endif
  ::kill(pid, signal);  // Before Linux 5.1, or in a sandbox.
}

std::optional<ProcessStat> StatOf(pid_t pid) {
  return ParseProcessStat(KernelFile(Concat("/proc/", pid, "/stat")).ReadAll());
}

Bytes HeldByUsAndCallers() {
  ProcFs proc("");
  int64_t pages = 0;
  pid_t pid = ::getpid();
  for (std::optional<ProcessStat> stat; (stat = StatOf(pid)) && stat->session == ::getsid(0);
       pid = stat->parent) {
    pages += proc.ReadPages(proc.Open(pid, "statm")).value_or(ResidentPages()).anonymous;
  }
  return Bytes(pages * ::sysconf(_SC_PAGESIZE));
}

Errand ErrandOf(pid_t pid) {
  Errand errand{.folder = LinkOf(pid, "cwd")};
  const std::string line = KernelFile(Concat("/proc/", pid, "/cmdline")).ReadAll();
  for (std::string_view rest = line; !rest.empty();) {
    errand.arguments.emplace_back(TakeUntil(rest, '\0'));
  }
  return errand;
}

Errand ErrandOnceStarted(pid_t pid) {
  for (int tries = 100;; --tries, std::this_thread::sleep_for(1ms)) {
    Errand errand = ErrandOf(pid);
    if (!errand.arguments.empty() || tries == 0) return errand;
    if (const std::optional<ProcessStat> stat = StatOf(pid); !stat || !stat->alive()) return errand;
  }
}

std::string PipeOf(pid_t pid, int descriptor) {
  const std::string link = LinkOf(pid, Concat("fd/", descriptor));
  return link.starts_with("pipe:") ? link : "";
}

bool SharesOurCgroups(pid_t pid) {
  return KernelFile(Concat("/proc/", pid, "/cgroup")).ReadAll() ==
         KernelFile("/proc/self/cgroup").ReadAll();
}

}  // namespace headroom
