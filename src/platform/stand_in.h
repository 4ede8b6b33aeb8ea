// What it takes to stand in for a program: to run it as a child while our own parent, who thinks
// that we are that program, sees the same signals, output and status as if we were.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/fd.h"
#include "platform/last_signal.h"
#include "platform/process.h"

namespace headroom {

// Queues SIGCHLD, and the signals that people and build tools send, instead of acting on them. One
// that we were told to ignore stays ignored. Make it before any thread.
class SignalQueue {
 public:
  struct Signal {
    int number;
    bool from_kernel;  // As from the terminal, which sends it to our whole group.
  };

  SignalQueue();

  int fd() const { return queue_.get(); }
  std::optional<Signal> Take() const;
  void Restore() const;  // Puts signals back as we found them.

 private:
  Fd queue_;
  sigset_t inherited_mask_{};
  bool ignored_children_ = false;
};

// Takes what a child prints, to pass it on later or never. Where our stream is a terminal the
// child's is one too, so it chooses the same colours and width.
class HeldOutput {
 public:
  HeldOutput();

  void BecomeStandardStreams() const;  // In the child.
  std::array<int, 2> fds() const { return {streams_[0].source.get(), streams_[1].source.get()}; }
  void Read();  // All that has come.
  std::string_view errors() const { return streams_[shared_ ? 0 : 1].text; }
  // The first `size` bytes of them.
  void PassOnErrors(size_t size);
  void DropErrors(size_t size) { streams_[shared_ ? 0 : 1].text.erase(0, size); }
  bool PassOn();  // False if stdout would not take it.

 private:
  struct Stream {
    Fd source, sink;
    std::string text;
  };
  std::array<Stream, 2> streams_;
  bool shared_ = false;  // Two streams to one place are one, which keeps their lines in order.
};

struct Program {
  std::string path;                    // Looked for on PATH unless it has a slash.
  std::vector<std::string> arguments;  // From the zeroth.
  std::vector<std::string> variables;  // "NAME=value", over our own.
};

// Replaces this process. If it cannot, it says why and exits as a shell would.
[[noreturn]] void Become(const Program& program);
// Ends this process in the same way.
[[noreturn]] void ExitAs(const ExitStatus& status);

class Child {
 public:
  struct Options {
    // It leads a process group, which is killed if we die while it runs.
    bool apart = false;
    bool first_to_die = false;          // As in SpawnOptions.
    std::function<void()> before_exec;  // Called in the child.
  };

  // We must have no other thread.
  Child(const Program& program, const SignalQueue& signals, const Options& options);
  ~Child();

  pid_t pid() const { return pid_; }  // Negative if the system refused, with the reason in errno.
  void Signal(int signal) const;      // To its group, if it is apart.
  std::optional<ExitStatus> TryReap();
  // Kills what is left of its group, and waits until that is gone.
  void KillGroup();

 private:
  pid_t pid_ = 0;
  bool apart_;
  std::optional<LastSignal> doom_;
  std::optional<ExitStatus> status_;
};

// If any of this changes, something may have read from our stdin. A terminal is not looked at.
struct StdinState {
  off_t offset = 0;
  int pending = 0;
  int events = 0;
  int64_t source = 0;  // Tells one file or pipe from another. Zero if it has no more to give.

  static StdinState Now();
  bool operator==(const StdinState&) const = default;
};

}  // namespace headroom
