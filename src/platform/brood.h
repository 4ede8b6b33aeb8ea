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

  // `helper` gives the pid of any child that is our own, and none of the command's.
  Brood(Child& command, Scope scope, std::function<pid_t()> helper = {})
      : command_(command), scope_(scope), helper_(std::move(helper)) {}

  // To those that have not had it from the terminal. Returns whether it asks them to end.
  bool PassOn(const SignalQueue::Signal& signal);
  // Reaps. Gives the command's status once there is nobody left to wait for.
  std::optional<ExitStatus> Reap();
  // The programs of the orphans that are not just about to end, each once.
  std::vector<std::string> LeftRunning();

 private:
  std::vector<pid_t> Members();

  Child& command_;
  const Scope scope_;
  const std::function<pid_t()> helper_;
  ProcFs proc_{""};
  int ending_signal_ = 0;
  std::vector<pid_t> told_to_end_;
};

}  // namespace headroom
