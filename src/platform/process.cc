#include "platform/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "platform/cgroups.h"
#include "platform/children.h"
#include "platform/kernel_file.h"
#include "platform/signals.h"

namespace headroom {
namespace {

std::vector<const char*> EnvironmentWith(const std::vector<std::string>& variables) {
  std::vector<const char*> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.push_back(*entry);
  for (const std::string& variable : variables) {
    const std::string_view name = std::string_view(variable).substr(0, variable.find('=') + 1);
    std::erase_if(entries, [&](std::string_view entry) { return entry.starts_with(name); });
    entries.push_back(variable.c_str());
  }
  entries.push_back(nullptr);
  return entries;
}

// The kernel takes no more than 128 KiB in one argument. A longer command goes in several, which
// the shell joins and then forgets. The result points into `command` and `pieces`.
std::vector<const char*> ShellArguments(const std::string& command,
                                        std::vector<std::string>& pieces) {
  constexpr size_t kLongest = (size_t{128} << 10) - 1;
  if (command.size() <= kLongest) return {"/bin/sh", "-c", command.c_str(), nullptr};
  pieces = {"eval \"set --; ", "/bin/sh"};
  for (size_t start = 0; start < command.size(); start += kLongest) {
    pieces.push_back(command.substr(start, kLongest));
    pieces[0] += Concat("${", pieces.size() - 2, '}');
  }
  pieces[0] += '"';
  std::vector<const char*> arguments = {"/bin/sh", "-c"};
  for (const std::string& piece : pieces) arguments.push_back(piece.c_str());
  arguments.push_back(nullptr);
  return arguments;
}

// Everything the child needs, made beforehand: it shares our memory until it execs.
struct Launch {
  const SpawnOptions& options;
  const OrphanKiller::Entry& doom;
  std::vector<const char*> arguments;
  const char* const* environment;
  int output;
  sigset_t mask;
  volatile int error;
};

bool Redirect(int from, int to) {
  // With one of our standard streams closed, the two can be the same.
  return from == to ? ::fcntl(to, F_SETFD, 0) == 0 : ::dup2(from, to) == to;
}

bool LeaveTerminal(const Launch& launch) {
  if (::setpgid(0, 0) != 0) return false;

  if (!Redirect(launch.output, STDOUT_FILENO) || !Redirect(launch.output, STDERR_FILENO)) {
    return false;
  }
  ::close(STDIN_FILENO);
  return ::open("/dev/null", O_RDONLY) == STDIN_FILENO;
}

[[noreturn]] void BecomeCommand(Launch& launch) {
  const SpawnOptions& options = launch.options;
  if (::fchdir(options.directory) == 0 &&
      (options.cgroup_procs < 0 || ::write(options.cgroup_procs, "0", 1) == 1) &&
      (options.console || LeaveTerminal(launch))) {
    launch.doom.Set(::getpid());
    if (options.first_to_die) VolunteerToDie();
    // Our handlers must not run in the child, where they would act on our memory.
    for (const int number : options.handled_signals) std::signal(number, SIG_DFL);
    sigset_t mask = launch.mask;
    if (KeptStop::fd() >= 0) ::sigdelset(&mask, SIGTSTP);
    ::sigprocmask(SIG_SETMASK, &mask, nullptr);
    ::execve(launch.arguments[0], const_cast<char* const*>(launch.arguments.data()),
             const_cast<char* const*>(launch.environment));
  }
  launch.error = errno;
  ::_exit(127);
}

// posix_spawn can neither set the score nor tell the killer, and afterwards is too late: the
// shell may have forked already, or we may be dead.
[[gnu::noinline]] pid_t StartChild(Launch& launch) {
  const pid_t pid = ::vfork();          // NOLINT(*vfork): the child makes system calls only.
  if (pid == 0) BecomeCommand(launch);  // NOLINT(*Vfork)
  return pid;
}

// Exec carries the spawner's peak over into the child's. A figure that may be ours says only that
// the job was no larger, and then its page faults say more.
Bytes LargestProcess(const rusage& job) {
  rusage own{};
  ::getrusage(RUSAGE_SELF, &own);
  const Bytes reported(int64_t{job.ru_maxrss} * 1024);
  // The kernel's counts of resident pages are approximate.
  if (job.ru_maxrss > own.ru_maxrss + own.ru_maxrss / 8) return reported;
  return std::min(reported, Bytes(int64_t{job.ru_minflt + job.ru_majflt} * ::getpagesize()));
}

std::optional<int64_t> SoftLimit(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(limit.rlim_cur);
}

}  // namespace

void VolunteerToDie() {
  // Gentoo's sandbox fails a build that so much as tries to open the file.
  if (std::getenv("SANDBOX_ACTIVE") != nullptr) return;
  const int score = ::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (score < 0) return;
  std::ignore = ::write(score, "1000", 4);
  ::close(score);
}

std::vector<int> HandledSignals() {
  std::vector<int> numbers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0) continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) numbers.push_back(number);
  }
  return numbers;
}

int Process::Spawn(const std::string& command, const SpawnOptions& options) {
  // No kernel takes more. Where vfork is really fork, as under qemu-user and ThreadSanitizer, the
  // child could not report it.
  if (command.size() >= size_t{6} << 20) return E2BIG;
  OrphanKiller::Entry doom(OrphanKiller::Share(), /*new_group=*/!options.console);
  Fd childs_end;
  if (!options.console && !OpenPipe(output_, childs_end)) return errno;
  std::vector<std::string> pieces;
  std::vector<const char*> environment;
  if (!options.variables.empty()) environment = EnvironmentWith(options.variables);
  Launch launch{.options = options,
                .doom = doom,
                .arguments = ShellArguments(command, pieces),
                .environment = environment.empty() ? environ : environment.data(),
                .output = childs_end.get()};

  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &launch.mask);
  pid_ = StartChild(launch);
  const int error = pid_ < 0 ? errno : launch.error;
  ::pthread_sigmask(SIG_SETMASK, &launch.mask, nullptr);
  if (pid_ > 0 && error != 0) Reap();
  if (error == 0) doom_ = std::move(doom);
  return error;
}

std::string_view Process::ReadSome(std::span<char> buffer) {
  if (!output_.valid()) return {};
  const ssize_t count = ::read(output_.get(), buffer.data(), buffer.size());
  if (count > 0) return {buffer.data(), static_cast<size_t>(count)};
  if (count == 0 || errno != EINTR) CloseOutput();
  return {};
}

void Process::ReadOutput(std::string& text) {
  std::array<char, 65536> room;  // NOLINT(*member-init): read fills what is used.
  text += ReadSome(room);
}

void Process::ReadOutput(OutputBuffer& buffer) {
  std::array<char, 65536> room;  // NOLINT(*member-init)
  buffer.Append(ReadSome(room));
}

std::optional<ExitStatus> Process::TryReap() {
  if (output_.valid()) return std::nullopt;
  std::optional<ExitStatus> status = Collect(/*wait=*/false);
  if (!status && !exit_event_.valid()) exit_event_ = EndOfProcess(pid_);
  return status;
}

ExitStatus Process::Reap() {
  CloseOutput();
  while (true) {
    if (const std::optional<ExitStatus> status = Collect(/*wait=*/true)) return *status;
  }
}

std::optional<ExitStatus> Process::Collect(bool wait) {
  if (status_) return status_;
  const std::optional<ChildEnd> end = CollectChild(pid_, wait);
  if (!end) return std::nullopt;
  exit_event_ = Fd();
  return status_ = ExitStatus{.code = WIFEXITED(end->status) ? WEXITSTATUS(end->status) : 0,
                              .signal = WIFSIGNALED(end->status) ? WTERMSIG(end->status) : 0,
                              .largest_process = LargestProcess(end->usage)};
}

bool IsTerminalsForeground() {
  const Fd terminal(::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return terminal.valid() && ::tcgetpgrp(terminal.get()) == ::getpgrp();
}

std::optional<int64_t> ProcessLimit() {
  std::optional<int64_t> least = ::getuid() != 0 ? SoftLimit(RLIMIT_NPROC) : std::nullopt;
  const CgroupPlace place = FindCgroup("pids").value_or(CgroupPlace{});
  for (const std::string& directory : place.directories) {
    const std::optional<int64_t> limit = KernelFile(directory + "/pids.max").ReadNumber();
    if (limit && (!least || *limit < *least)) least = limit;
  }
  return least;
}

std::optional<AllocationLimit> FindAllocationLimit() {
  std::optional<AllocationLimit> least;
  const auto consider = [&least](std::optional<int64_t> size, const char* source, bool shared) {
    if (size && (!least || Bytes(*size) < least->size)) least = {Bytes(*size), source, shared};
  };
  consider(SoftLimit(RLIMIT_AS), "ulimit -v", false);
  consider(SoftLimit(RLIMIT_DATA), "ulimit -d", false);
  if (KernelFile("/proc/sys/vm/overcommit_memory").ReadNumber() == 2) {
    const auto size = ParseMeminfo(KernelFile("/proc/meminfo").ReadAll(), "CommitLimit:");
    if (size) consider(size->count(), "vm.overcommit_memory=2", true);
  }
  return least;
}

}  // namespace headroom
