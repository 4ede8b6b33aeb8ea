// The shim stands where the build tool thinks its compiler is. It asks the guard when to start,
// runs the compiler as its child, and runs it again if the guard says so. The child inherits the
// folder, descriptors, limits and sandbox that the tool gave us. Its output is held back until an
// attempt counts, and then we end as it ended.
//
// The child leads a process group, so that the guard can stop all of it at once. We stay in the
// tool's group, and pass on the signals that come there. Nothing can be left behind: if we die, the
// kernel kills the child's group; if the guard dies, we let the group go on.

#include "guard/shim.h"

#include <cstdlib>

#include "base/path.h"
#include "base/text.h"
#include "guard/protocol.h"
#include "platform/directory.h"
#include "platform/local_socket.h"
#include "platform/poller.h"
#include "platform/program.h"
#include "preload/hook.h"
#include "toolchain/command.h"
#include "toolchain/operands.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr size_t kOutputForVerdict = 64 << 10;
// cargo starts a crate's dependents when rustc prints this, and panics if it comes twice.
constexpr std::string_view kAnnouncement = R"("emit":"metadata")";

PathKind KindOfPath(const Directory& here, std::string_view path) {
  const Result<std::optional<FileInfo>> info = here.Stat(path);
  if (!info.ok() || !*info || (*info)->IsDirectory()) return PathKind::kOther;
  return (*info)->IsRegular() || path == "/dev/null" ? PathKind::kFile : PathKind::kStream;
}

std::string CommandOf(const Program& program) {
  std::string command = ShellQuoted(program.path);
  for (size_t i = 1; i < program.arguments.size(); ++i) {
    command += ' ';
    // Ninja's quoting leaves nothing of an empty word.
    command += program.arguments[i].empty() ? "''" : ShellQuoted(program.arguments[i]);
  }
  return command;
}

// The arguments, and after them the words of any response files.
std::vector<std::string> AllWordsOf(const Program& program, const Directory& here) {
  std::vector<std::string> words(program.arguments.begin() + 1, program.arguments.end());
  for (const std::string& word : program.arguments) {
    if (!word.starts_with('@')) continue;
    const std::string path = word.substr(1);
    if (KindOfPath(here, path) != PathKind::kFile) {
      words.push_back(path);
    } else if (const Result<FileContents> file = here.ReadExisting(path); file.ok()) {
      for (const auto inner : Split(file->text(), " \t\r\n\"'")) words.emplace_back(inner);
    }
  }
  return words;
}

class Shim {
 public:
  Shim(Program compiler, Connection guard, const Message& offer, bool streams)
      : compiler_(std::move(compiler)),
        guard_(std::move(guard)),
        streams_(streams),
        announces_(Contains(offer.command, "--json")) {
    // Whatever the compiler starts is part of this job.
    compiler_.variables.push_back(Concat(kGuardVariable, '='));
    guard_.Send(Encode(offer));
  }

  [[noreturn]] void Run() {
    while (guard_.open() || (child_ && !status_)) {
      Poller poller;
      for (const int fd : {signals_.fd(), guard_.fd()}) poller.Add(fd);
      if (output_ && !status_) {
        for (const int fd : output_->fds()) poller.Add(fd);
      }
      poller.Wait(1h);
      TakeSignals();
      TakeMessages();
      if (child_ && !status_) Attend();
    }
    if (status_ && !evicted_) Finish(*status_);
    if (child_) child_->KillGroup();
    RunUnguarded();
  }

 private:
  void TakeSignals() {
    while (const std::optional<SignalQueue::Signal> signal = signals_.Take()) {
      const bool running = child_ && !status_;
      if (signal->number == SIGTSTP) {
        if (running && !streams_) child_->Signal(SIGSTOP);
        SuspendSelf();
        if (running && guard_.open()) guard_.Send(Encode({.says = Says::kContinued}));
        if (running && !guard_.open()) child_->Signal(SIGCONT);
      } else if (signal->number != SIGCHLD) {
        if (!running) ExitAs({.signal = signal->number});
        interruption_ = signal->number;
        if (!streams_ || !signal->from_kernel) child_->Signal(signal->number);
        child_->Signal(SIGCONT);
      }
    }
  }

  void TakeMessages() {
    if (!guard_.open()) return;
    while (const std::optional<Connection::Received> received = guard_.Receive()) {
      const std::optional<Message> message = Decode(received->bytes);
      if (!message) guard_ = {};
      if (message && message->says == Says::kStart) Start(*message);
      if (message && message->says == Says::kEvict) evicted_ = true;
      if (message && message->says == Says::kSpeak && output_ && !announced_) {
        announced_ = true;
        output_->PassOnErrors(EndOfAnnouncement());
      }
      if (message && message->says == Says::kFinish && status_) {
        Finish({.code = message->code, .signal = message->signal});
      }
    }
    if (!guard_.open() && child_) child_->Signal(evicted_ ? SIGKILL : SIGCONT);
  }

  void Start(const Message& order) {
    if (child_) child_->KillGroup();
    Program program = compiler_;
    if (!order.command.empty()) {
      program.path = "/bin/sh";
      program.arguments = {"sh", "-c", order.command};
    }
    program.variables.insert(program.variables.end(), order.variables.begin(),
                             order.variables.end());
    status_.reset();
    evicted_ = asked_ = false;
    stdin_at_start_ = StdinState::Now();
    if (!streams_) output_.emplace();
    const auto before_exec = [this] {
      guard_.Send(Encode({.says = Says::kStarted, .apart = !streams_}));
      if (output_) output_->BecomeStandardStreams();
    };
    child_.emplace(program, signals_, Child::Options{!streams_, order.first_to_die, before_exec});
    if (child_->pid() < 0) RunUnguarded();  // At the limit on processes, that needs one less.
  }

  void Attend() {
    status_ = child_->TryReap();
    if (output_) output_->Read();
    if (!status_) {
      if (asked_ || announced_ || !announces_ || EndOfAnnouncement() == 0) return;
      asked_ = true;
      return guard_.Send(Encode({.says = Says::kAsk}));
    }
    if (announced_) output_->DropErrors(EndOfAnnouncement());
    const std::string_view errors = output_ ? output_->errors() : "";
    const std::string_view recent =
        errors.substr(errors.size() - std::min(errors.size(), kOutputForVerdict));
    // A command that took from stdin unannounced would make something else of what is left.
    once_ = interruption_ != 0 || StdinState::Now() != stdin_at_start_;
    guard_.Send(Encode({.says = Says::kEnded,
                        .once = once_,
                        .interrupted = interruption_ != 0,
                        .code = status_->code,
                        .signal = status_->signal,
                        .largest_process = status_->largest_process.count(),
                        .output = std::string(recent)}));
  }

  // How much of the held errors reaches to the end of that line; zero if it has not all come.
  size_t EndOfAnnouncement() const {
    const std::string_view errors = output_ ? output_->errors() : "";
    return errors.find('\n', errors.find(kAnnouncement)) + 1;
  }

  [[noreturn]] void Finish(const ExitStatus& status) {
    if (interruption_ != 0) child_->KillGroup();
    child_.reset();  // A server that it started may stay.
    signals_.Restore();
    const bool lost_output = output_ && !output_->PassOn();
    ExitAs(lost_output && status.code == 0 && status.signal == 0 ? ExitStatus{.code = 1} : status);
  }

  [[noreturn]] void RunUnguarded() {
    if (once_ || announced_) ExitAs({.signal = SIGTERM});
    child_.reset();
    signals_.Restore();
    Become(compiler_);
  }

  Program compiler_;
  Connection guard_;
  // It uses our own streams and group, since it may be reading from a terminal or in a pipeline.
  const bool streams_;
  const bool announces_;
  const SignalQueue signals_;
  int interruption_ = 0;
  bool announced_ = false;  // If it dies after that, its rerun must not say it all again.

  // Of the latest attempt.
  std::optional<HeldOutput> output_;
  std::optional<Child> child_;
  std::optional<ExitStatus> status_;
  StdinState stdin_at_start_;
  bool once_ = false;
  bool evicted_ = false;
  bool asked_ = false;
};

// Returns if the command only asks a question.
void RunIfJob(const Program& compiler, const std::function<Connection()>& call_guard) {
  const Result<Directory> here = Directory::Open(".");
  if (!here.ok()) return;
  const std::vector<std::string> words = AllWordsOf(compiler, *here);
  const Operands operands =
      ReadOperands(std::vector<std::string_view>(words.begin(), words.end()),
                   [&here](std::string_view path) { return KindOfPath(*here, path); });
  if (operands.name.empty()) return;
  SetOwnName(kShimName);
  const Message offer{.says = Says::kOffer,
                      .once = operands.streams || operands.in_place,
                      .stdin_source = StdinState::Now().source,
                      .command = CommandOf(compiler),
                      .folder = AbsolutePathOf(*here),
                      .name = std::string(operands.name),
                      .input = std::string(operands.input),
                      .output = std::string(operands.in_place ? "" : operands.output),
                      .variables = OwnEnvironment()};
  Shim(compiler, call_guard(), offer, operands.streams).Run();
}

}  // namespace

void RunShim(Program compiler) {
  if (!Contains(compiler.path, "/")) compiler.path.insert(0, "./");
  const Role role = RoleOfProgram(compiler.path);
  const char* const socket = std::getenv(kGuardVariable);
  if (socket != nullptr && (role == Role::kCompile || role == Role::kLink)) {
    RunIfJob(compiler, [socket] { return Connection::To(socket); });
  }
  const std::string_view name = FileName(compiler.path);
  if ((name == "ninja" || name == "ninja-build") && std::getenv(kOwnNinjaVariable) != nullptr) {
    compiler.path = OwnProgramPath();
  }
  compiler.variables.push_back(Concat(kPassVariable, '=', OwnPid()));
  Become(compiler);
}

void RunLauncher(const Program& compiler) {
  const char* const socket = std::getenv(kGuardVariable);
  if (socket == nullptr) {
    RunIfJob(compiler, Listener::CallAncestor);
  } else if (*socket != '\0') {  // Else it is part of a job already.
    RunIfJob(compiler, [socket] { return Connection::To(socket); });
  }
  Become(compiler);
}

}  // namespace headroom
