#include "platform/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <tuple>
#include <vector>

namespace headroom {
namespace {

bool OpenPipe(Fd& read_end, Fd& write_end) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  read_end = Fd(ends[0]);
  write_end = Fd(ends[1]);
  return true;
}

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

// Everything the child needs, made beforehand: it shares our memory until it execs.
struct Launch {
  const SpawnOptions& options;
  const Lifeline& lifeline;
  std::array<const char*, 4> arguments;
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

void VolunteerToDie() {
  const int score = ::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (score >= 0) std::ignore = ::write(score, "1000", 4);
}

[[noreturn]] void BecomeCommand(Launch& launch) {
  const SpawnOptions& options = launch.options;
  if (::fchdir(options.directory) == 0 &&
      (options.cgroup_procs < 0 || ::write(options.cgroup_procs, "0", 1) == 1) &&
      (options.console || LeaveTerminal(launch))) {
    // A console job's group is also ours and our parent's, so only its shell can be tied.
    launch.lifeline.Tie(options.console ? ::getpid() : -::getpid());
    if (options.first_to_die) VolunteerToDie();
    // Our handlers must not run in the child, where they would act on our memory.
    for (const int number : options.handled_signals) std::signal(number, SIG_DFL);
    ::sigprocmask(SIG_SETMASK, &launch.mask, nullptr);
    ::execve(launch.arguments[0], const_cast<char* const*>(launch.arguments.data()),
             const_cast<char* const*>(launch.environment));
  }
  launch.error = errno;
  ::_exit(127);
}

// posix_spawn can set neither the score nor the lifeline, and afterwards is too late: the shell
// may have forked already.
[[gnu::noinline]] pid_t StartChild(Launch& launch) {
  const pid_t pid = ::vfork();          // NOLINT(*vfork): the child makes system calls only.
  if (pid == 0) BecomeCommand(launch);  // NOLINT(*Vfork)
  return pid;
}

}  // namespace

std::vector<int> HandledSignals() {
  std::vector<int> numbers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) != 0) continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) numbers.push_back(number);
  }
  return numbers;
}

void Lifeline::Open() {
  rlimit limit{};
  if (!OpenPipe(read_end_, write_end_) || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  if (static_cast<rlim_t>(write_end_.get()) > limit.rlim_cur / 2) return Untie();
  // Both ends, because either may be the first to close.
  for (const Fd* end : {&read_end_, &write_end_}) {
    ::fcntl(end->get(), F_SETSIG, SIGKILL);
    ::fcntl(end->get(), F_SETFL, O_ASYNC);
  }
}

void Lifeline::Tie(pid_t target) const {
  if (!read_end_.valid()) return;
  for (const Fd* end : {&read_end_, &write_end_}) ::fcntl(end->get(), F_SETOWN, target);
}

void Lifeline::Untie() {
  Tie(0);
  read_end_ = Fd();
  write_end_ = Fd();
}

int Process::Spawn(const std::string& command, const SpawnOptions& options) {
  // The kernel's limit on one argument. Where vfork is really fork, as under qemu-user and
  // ThreadSanitizer, the child could not report it.
  if (command.size() >= 32 * static_cast<size_t>(::getpagesize())) return E2BIG;
  Fd childs_end;
  if (!options.console && !OpenPipe(output_, childs_end)) return errno;
  lifeline_.Open();
  std::vector<const char*> environment;
  if (!options.variables.empty()) environment = EnvironmentWith(options.variables);
  Launch launch{.options = options,
                .lifeline = lifeline_,
                .arguments = {"/bin/sh", "-c", command.c_str(), nullptr},
                .environment = environment.empty() ? environ : environment.data(),
                .output = childs_end.get()};

  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &launch.mask);
  pid_ = StartChild(launch);
  const int error = pid_ < 0 ? errno : launch.error;
  ::pthread_sigmask(SIG_SETMASK, &launch.mask, nullptr);
  if (pid_ > 0 && error != 0) Reap();
  return error;
}

void Process::ReadOutput(std::string& text) {
  if (!output_.valid()) return;
  std::array<char, 65536> buffer;  // NOLINT(*member-init): read fills what is used.
  const ssize_t count = ::read(output_.get(), buffer.data(), buffer.size());
  if (count > 0) {
    text.append(buffer.data(), static_cast<size_t>(count));
  } else if (count == 0 || errno != EINTR) {
    CloseOutput();
  }
}

std::optional<ExitStatus> Process::TryReap() {
  if (output_.valid()) return std::nullopt;
  std::optional<ExitStatus> status = Wait(WNOHANG);
  if (!status && !exit_event_.valid()) {
    constexpr int kPidfdOpen = 434;  // On every architecture; older headers lack the name.
    exit_event_ = Fd(static_cast<int>(::syscall(kPidfdOpen, pid_, 0)));
  }
  return status;
}

ExitStatus Process::Reap() {
  CloseOutput();
  while (true) {
    if (const std::optional<ExitStatus> status = Wait(0)) return *status;
  }
}

std::optional<ExitStatus> Process::Wait(int flags) {
  if (status_) return status_;
  int word = 0;
  rusage usage{};
  const pid_t found = ::wait4(pid_, &word, flags, &usage);
  if (found == 0 || (found < 0 && errno == EINTR)) return std::nullopt;
  exit_event_ = Fd();
  // A host that reaps every child leaves the status unknown, which must not pass for success.
  if (found < 0) return status_ = ExitStatus{.code = 1};
  return status_ = ExitStatus{.code = WIFEXITED(word) ? WEXITSTATUS(word) : 0,
                              .signal = WIFSIGNALED(word) ? WTERMSIG(word) : 0,
                              .largest_process = Bytes(usage.ru_maxrss * 1024)};
}

Bytes OwnPeakSize() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return Bytes(usage.ru_maxrss * 1024);
}

}  // namespace headroom
