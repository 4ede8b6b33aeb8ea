// The children of a subreaper that stands in for a command: the command itself, and the orphans
// that it leaves, such as a server that has detached.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/proc_fs.h"
#include "platform/stand_in.h"

namespace headroom {

class Brood {
 public:
  // Whom we wait for, and pass signals on to.
  enum class Scope : uint8_t { kCommand, kAll };

  static Result<> Check(Scope scope);  // Whether this system allows it.

  // Starts the command. `helper` gives the pid of any child that we start for ourselves.
  Brood(const Program& program, const SignalQueue& signals, Scope scope,
        std::function<pid_t()> helper = {})
      : scope_(scope),
        helper_(std::move(helper)),
        inherited_(Children()),
        command_(program, signals) {}

  const Child& command() const { return command_; }

  // To those that have not had it from the terminal. Returns whether it asks them to end.
  bool PassOn(const SignalQueue::Signal& signal);
  // Reaps. Gives the command's status once there is nobody left to wait for.
  std::optional<ExitStatus> Reap();
  // The programs of the orphans that are not just about to end, each once.
  std::vector<std::string> LeftRunning();

 private:
  std::vector<pid_t> Children();
  std::vector<pid_t> Members();

  const Scope scope_;
  const std::function<pid_t()> helper_;
  ProcFs proc_{""};
  // Those that a shell started before it became us, as for `2> >(tee log)`. They wait for our end.
  std::vector<pid_t> inherited_;
  Child command_;
  int ending_signal_ = 0;
  std::vector<pid_t> told_to_end_;
};

}  // namespace headroom
