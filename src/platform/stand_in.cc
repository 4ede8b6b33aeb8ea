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
#include "platform/signals.h"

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
  ::sigfillset(&queued);
  // These are about this very process: its faults, its writes and its use of the terminal.
  for (const int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGPIPE,
                           SIGXCPU, SIGXFSZ, SIGTTIN, SIGTTOU}) {
    ::sigdelset(&queued, number);
  }
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) ::sigdelset(&queued, number);
  }
  ::sigprocmask(SIG_BLOCK, &queued, &inherited_mask_);
  const sigset_t stop = OnlyStop();
  stop_ = Fd(::signalfd(-1, &stop, SFD_CLOEXEC | SFD_NONBLOCK));
  ::sigdelset(&queued, SIGTSTP);
  queue_ = Fd(::signalfd(-1, &queued, SFD_CLOEXEC | SFD_NONBLOCK));
  fds_ = {queue_.get(), stop_.get()};
}

std::optional<SignalQueue::Signal> SignalQueue::Take() const {
  signalfd_siginfo info{};
  if (::read(queue_.get(), &info, sizeof info) <= 0) return std::nullopt;
  const auto number = static_cast<int>(info.ssi_signo);
  // When a terminal hangs up, only the leader of its session is told.
  const bool is_hangup = number == SIGHUP && ::getsid(0) == ::getpid();
  return Signal{number, number != SIGCHLD && (info.ssi_code != SI_KERNEL || is_hangup)};
}

// The signal is left pending until it stops us. A SIGCONT that comes meanwhile then cancels it, and
// is passed on in its turn.
void SignalQueue::StopIfAsked(const Child& child) const {
  sigset_t pending;
  ::sigpending(&pending);
  if (::sigismember(&pending, SIGTSTP) != 1) return;
  child.Signal(SIGTSTP);
  const sigset_t stop = OnlyStop();
  ::pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &stop, nullptr);
}

void SignalQueue::Restore() const {
  if (ignored_children_) std::signal(SIGCHLD, SIG_IGN);
  ::sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

// We keep the child's end too: it is the child's exit that ends a job, as for the build tool.
HeldOutput::Channel HeldOutput::ChannelLike(int model) {
  auto [source, sink] = NewChannelLike(model);
  ::fcntl(source.get(), F_SETFL, O_NONBLOCK);
  return {std::move(source), std::move(sink)};
}

HeldOutput::HeldOutput()
    : output_(ChannelLike(STDOUT_FILENO)), errors_(ChannelLike(STDERR_FILENO)) {}

void HeldOutput::BecomeStandardStreams() const {
  ::dup2(output_.sink.get(), STDOUT_FILENO);
  ::dup2(errors_.sink.get(), STDERR_FILENO);
}

void HeldOutput::Read() {
  constexpr size_t kMostAtOnce = 1 << 20;  // The most that a pipe can hold.
  std::array<char, 16384> buffer;          // NOLINT(*member-init): read fills what is used.
  const auto drain = [&buffer](const Channel& channel, const auto& take) {
    ssize_t count = 0;
    for (size_t all = 0; all < kMostAtOnce; all += count) {
      if ((count = ::read(channel.source.get(), buffer.data(), buffer.size())) <= 0) return;
      take(std::string_view(buffer.data(), count));
    }
  };
  drain(errors_, [this](std::string_view text) { held_ += text; });
  drain(output_, [this](std::string_view text) {
    PassOnErrors();
    has_passed_on_ = true;
    has_lost_some_ |= !WriteWaiting(STDOUT_FILENO, text);
  });
}

void HeldOutput::PassOnErrors() {
  has_passed_on_ |= !held_.empty();
  WriteWaiting(STDERR_FILENO, std::exchange(held_, {}));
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

Child::Child(const Program& program, const SignalQueue& signals,
             const std::function<void()>& before_exec)
    : pid_(::fork()) {
  if (pid_ != 0) return;
  if (before_exec) before_exec();
  signals.Restore();
  Become(program);
}

void Child::Signal(int signal) const {
  if (pid_ > 0 && !status_) ::kill(pid_, signal);
}

std::optional<ExitStatus> Child::ReapAll() {
  while (const std::optional<ChildEnd> end = CollectAnyChild()) {
    const auto& [pid, word, usage] = *end;
    if (pid != pid_) continue;
    status_ = ExitStatus{.code = WIFEXITED(word) ? WEXITSTATUS(word) : 0,
                         .signal = WIFSIGNALED(word) ? WTERMSIG(word) : 0,
                         .largest_process = Bytes(usage.ru_maxrss * 1024)};
  }
  return status_;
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
  state.is_open = ::fstat(STDIN_FILENO, &status) == 0 &&
                  (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) &&
                  (state.events & (POLLHUP | POLLRDHUP)) == 0;
  return state;
}

}  // namespace headroom
