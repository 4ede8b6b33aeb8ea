#include "platform/stand_in.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include <cstdlib>
#include <tuple>

#include "base/text.h"
#include "platform/children.h"
#include "platform/file.h"

namespace headroom {
namespace {

std::array<Fd, 2> NewPipe() {
  std::array<int, 2> ends = {-1, -1};
  std::ignore = ::pipe2(ends.data(), O_CLOEXEC);
  return {Fd(ends[0]), Fd(ends[1])};
}

// A terminal of the size of `model` that changes no byte, or else a pipe.
std::array<Fd, 2> NewChannelLike(int model) {
  termios modes{};
  if (::tcgetattr(model, &modes) != 0) return NewPipe();
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd master(::posix_openpt(kFlags));
  Fd slave(::unlockpt(master.get()) == 0 ? ::open(::ptsname(master.get()), kFlags) : -1);
  if (!slave.valid()) return NewPipe();
  ::cfmakeraw(&modes);
  ::tcsetattr(slave.get(), TCSANOW, &modes);
  if (winsize size{}; ::ioctl(model, TIOCGWINSZ, &size) == 0) {
    ::ioctl(slave.get(), TIOCSWINSZ, &size);
  }
  return {std::move(master), std::move(slave)};
}

// The stream is not ours, and someone may have made it non-blocking.
bool WriteWaiting(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (pollfd room{fd, POLLOUT}; errno != EAGAIN || ::poll(&room, 1, -1) < 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

SignalQueue::SignalQueue() {
  // Were it ignored, the kernel would discard our child's status.
  ignored_children_ = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  sigset_t queued;
  ::sigemptyset(&queued);
  for (const int number :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP}) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    ::sigaddset(&queued, number);
  }
  ::sigprocmask(SIG_BLOCK, &queued, &inherited_mask_);
  queue_ = Fd(::signalfd(-1, &queued, SFD_CLOEXEC | SFD_NONBLOCK));
}

std::optional<SignalQueue::Signal> SignalQueue::Take() const {
  signalfd_siginfo info{};
  if (::read(fd(), &info, sizeof info) <= 0) return std::nullopt;
  return Signal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

void SignalQueue::Restore() const {
  if (ignored_children_) std::signal(SIGCHLD, SIG_IGN);
  ::sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

HeldOutput::HeldOutput() {
  struct stat out {};
  struct stat err {};
  shared_ = ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 &&
            out.st_dev == err.st_dev && out.st_ino == err.st_ino;
  for (int i = 0; i < (shared_ ? 1 : 2); ++i) {
    // We keep the child's end too: it is the child's exit that ends a job, as for the build tool.
    auto [source, sink] = NewChannelLike(STDOUT_FILENO + i);
    ::fcntl(source.get(), F_SETFL, O_NONBLOCK);
    streams_[i] = {std::move(source), std::move(sink)};
  }
}

void HeldOutput::BecomeStandardStreams() const {
  ::dup2(streams_[0].sink.get(), STDOUT_FILENO);
  ::dup2(streams_[shared_ ? 0 : 1].sink.get(), STDERR_FILENO);
}

void HeldOutput::Read() {
  std::array<char, 16384> buffer;  // NOLINT(*member-init): read fills what is used.
  for (Stream& stream : streams_) {
    for (ssize_t n = 0; (n = ::read(stream.source.get(), buffer.data(), buffer.size())) > 0;) {
      stream.text.append(buffer.data(), static_cast<size_t>(n));
    }
  }
}

void HeldOutput::PassOnErrors(size_t size) {
  WriteWaiting(STDERR_FILENO, errors().substr(0, size));
  DropErrors(size);
}

bool HeldOutput::PassOn() {
  WriteWaiting(STDERR_FILENO, std::exchange(streams_[1].text, {}));
  return WriteWaiting(STDOUT_FILENO, std::exchange(streams_[0].text, {}));
}

void Become(const Program& program) {
  for (const std::string& variable : program.variables) {
    ::putenv(const_cast<char*>(variable.c_str()));
  }
  std::vector<const char*> arguments;
  for (const std::string& argument : program.arguments) arguments.push_back(argument.c_str());
  arguments.push_back(nullptr);
  ::execvp(program.path.c_str(), const_cast<char* const*>(arguments.data()));
  const int error = errno;
  WriteWaiting(STDERR_FILENO,
               Concat("headroom: cannot run '", program.path, "': ", ErrnoText(error), '\n'));
  ::_exit(error == ENOENT ? 127 : 126);
}

void ExitAs(const ExitStatus& status) {
  if (status.signal != 0) {
    ::prctl(PR_SET_DUMPABLE, 0);  // Our core would take the place of the one that matters.
    std::signal(status.signal, SIG_DFL);
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    std::raise(status.signal);
  }
  ::_exit(status.signal != 0 ? 128 + status.signal : status.code);  // Pid 1 survives the raise.
}

Child::Child(const Program& program, const SignalQueue& signals, const Options& options)
    : apart_(options.apart) {
  if (apart_) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // So that KillGroup can wait for orphans.
    doom_.emplace(SIGKILL);
  }
  pid_ = ::fork();
  if (apart_ && pid_ >= 0) ::setpgid(pid_, 0);  // On both sides, whichever comes first.
  if (pid_ != 0) return;
  if (apart_) doom_->AimAt(-::getpid());
  if (options.first_to_die) VolunteerToDie();
  if (options.before_exec) options.before_exec();
  signals.Restore();
  Become(program);
}

Child::~Child() {
  if (apart_) ::prctl(PR_SET_CHILD_SUBREAPER, 0);  // It would outlast an exec.
}

void Child::Signal(int signal) const {
  if (pid_ > 0 && !status_) ::kill(apart_ ? -pid_ : pid_, signal);
}

std::optional<ExitStatus> Child::TryReap() {
  const std::optional<ChildEnd> end = status_ ? std::nullopt : CollectChild(pid_, /*wait=*/false);
  if (!end) return status_;
  const auto& [pid, word, usage] = *end;
  return status_ = ExitStatus{.code = WIFEXITED(word) ? WEXITSTATUS(word) : 0,
                              .signal = WIFSIGNALED(word) ? WTERMSIG(word) : 0,
                              .largest_process = Bytes(usage.ru_maxrss * 1024)};
}

void Child::KillGroup() {
  if (!apart_ || pid_ <= 0) return;
  // While a child of ours is in the group, its number cannot have gone to another.
  siginfo_t info{};
  while (::waitid(P_PGID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) == 0) {
    ::kill(-pid_, SIGKILL);
    ::waitpid(-pid_, nullptr, 0);
  }
}

StdinState StdinState::Now() {
  StdinState state;
  if (::isatty(STDIN_FILENO) != 0) return state;
  state.offset = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
  ::ioctl(STDIN_FILENO, FIONREAD, &state.pending);
  pollfd input{STDIN_FILENO, POLLIN | POLLRDHUP};
  ::poll(&input, 1, 0);
  state.events = input.revents;
  struct stat status {};
  if (::fstat(STDIN_FILENO, &status) != 0 || S_ISCHR(status.st_mode)) return state;
  const bool may_get_more = !S_ISREG(status.st_mode) && (state.events & (POLLHUP | POLLRDHUP)) == 0;
  if (state.pending > 0 || may_get_more) state.source = static_cast<int64_t>(status.st_ino);
  return state;
}

}  // namespace headroom
