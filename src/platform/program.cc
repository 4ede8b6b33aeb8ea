#include "platform/program.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "platform/file.h"

namespace headroom {
namespace {

// Far from the first byte, which make locks to keep its own output in order.
int LockFloor(int type) {
  struct flock lock = LockRange(type, INT_MAX - 1, 1);
  return ::fcntl(STDOUT_FILENO, F_SETLK, &lock);
}

}  // namespace

void OccupyClosedStandardStreams() {
  std::array<pollfd, 3> streams = {{{STDIN_FILENO}, {STDOUT_FILENO}, {STDERR_FILENO}}};
  ::poll(streams.data(), streams.size(), 0);
  for (const pollfd& stream : streams) {
    if ((stream.revents & POLLNVAL) != 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

bool IsStdoutTerminal() { return ::isatty(STDOUT_FILENO) != 0; }

size_t StdoutColumns() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

int64_t StdoutIdentity() {
  struct stat status {};
  ::fstat(STDOUT_FILENO, &status);
  return static_cast<int64_t>(status.st_ino ^ (uint64_t{status.st_dev} << 40));
}

bool TakeFloorOfStdout() { return LockFloor(F_WRLCK) == 0 || (errno != EAGAIN && errno != EACCES); }

void YieldFloorOfStdout() { LockFloor(F_UNLCK); }

void WriteToStdout(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Whoever shares stdout, such as Node.js, made it non-blocking.
      pollfd out{.fd = STDOUT_FILENO, .events = POLLOUT};
      ::poll(&out, 1, -1);
    } else if (errno != EINTR) {
      return;
    }
  }
}

Result<> ChangeDirectory(const std::string& path) {
  if (::chdir(path.c_str()) != 0) return Error{ErrnoText()};
  return {};
}

Result<std::string> WorkingDirectory() {
  const std::unique_ptr<char, void (*)(void*)> path(::getcwd(nullptr, 0), std::free);
  if (!path) return Error{ErrnoText()};
  return std::string(path.get());
}

int OwnPid() { return ::getpid(); }
int OwnProcessGroup() { return ::getpgrp(); }
int OwnSession() { return ::getsid(0); }

std::string_view OwnVariable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

void AdoptOrphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

void PrepareToServe() {
  std::signal(SIGPIPE, SIG_IGN);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

void StartAndForget(std::string program, std::string argument) {
  const std::array<char*, 3> argv = {program.data(), argument.data(), nullptr};
  pid_t child = 0;
  ::posix_spawnp(&child, argv[0], nullptr, nullptr, argv.data(), environ);
}

std::string FirstLineFrom(const std::string& command) {
  const std::unique_ptr<FILE, int (*)(FILE*)> output(::popen(command.c_str(), "re"), ::pclose);
  std::array<char, 256> line{};
  if (!output || std::fgets(line.data(), line.size(), output.get()) == nullptr) return "";
  return {line.data(), std::strcspn(line.data(), "\n")};
}

double LoadAverage() {
  double load = 0;
  ::getloadavg(&load, 1);
  return load;
}

int DescriptorLimit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

bool CanOpenDescriptors(int count) {
  std::vector<Fd> trial(count);
  for (Fd& descriptor : trial) descriptor = Fd(::eventfd(0, EFD_CLOEXEC));
  return trial.empty() || trial.back().valid();
}

}  // namespace headroom
