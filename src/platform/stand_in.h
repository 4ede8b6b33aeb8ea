// What it takes to stand in for a program: to run it as a child while our own parent, who thinks
// that we are that program, sees the same signals, output and status as if we were.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/fd.h"
#include "platform/process.h"

namespace headroom {

class Child;

// Queues signals instead of acting on them. One that we were told to ignore stays ignored. Make it
// before any thread.
class SignalQueue {
 public:
  struct Signal {
    int number;
    bool is_ours_alone;  // Not from the terminal, which sends it to our whole group, nor for a
                         // child.

    bool asks_to_end() const {
      return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
    }
  };

  SignalQueue();

  std::span<const int> fds() const { return fds_; }  // The first is for Take.
  std::optional<Signal> Take() const;
  // Passes on a SIGTSTP, and stops until the SIGCONT, which Take then returns.
  void StopIfAsked(const Child& child) const;
  void Restore() const;  // Puts signals back as we found them.

 private:
  Fd queue_, stop_;
  std::array<int, 2> fds_{};
  sigset_t inherited_mask_{};
  bool ignored_children_ = false;
};

// Takes what a child prints. Its errors are held, to be passed on later or never, and the rest is
// passed on at once. Where our stream is a terminal the child's is one too, so it chooses the same
// colours and width.
class HeldOutput {
 public:
  HeldOutput();

  void BecomeStandardStreams() const;  // In the child.
  std::array<int, 2> fds() const { return {output_.source.get(), errors_.source.get()}; }
  void Read();  // What has come.
  std::string_view errors() const { return held_; }
  void PassOnErrors();
  bool has_passed_on() const { return has_passed_on_; }
  bool has_lost_some() const { return has_lost_some_; }  // Our stdout would not take it.

 private:
  struct Channel {
    Fd source, sink;
  };
  static Channel ChannelLike(int model);

  Channel output_, errors_;
  std::string held_;
  bool has_passed_on_ = false;
  bool has_lost_some_ = false;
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
  // `before_exec` is called in the child.
  Child(const Program& program, const SignalQueue& signals,
        const std::function<void()>& before_exec = {});

  pid_t pid() const { return pid_; }  // Negative if the system refused, with the reason in errno.
  void Signal(int signal) const;
  // Reaps every child of this process that has ended, as pid 1 must. Returns this one's status once
  // it has.
  std::optional<ExitStatus> ReapAll();

 private:
  pid_t pid_ = 0;
  std::optional<ExitStatus> status_;
};

// If any of this changes, something may have read from our stdin. A terminal is not looked at.
struct StdinState {
  off_t offset = 0;
  int pending = 0;
  int events = 0;
  bool is_open = false;  // It is a pipe or a socket, through which more may come.

  static StdinState Now();
  bool operator==(const StdinState&) const = default;
};

}  // namespace headroom
