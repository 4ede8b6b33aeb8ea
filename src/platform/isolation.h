#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

// A child of our own cgroup with a hard limit, for jobs to run in. It is removed on destruction.
class Isolation {
 public:
  // The error says why there can be none here. Make the Sensor first: under cgroup v2 this process
  // may have to step into a child of its own for the while.
  static Result<std::unique_ptr<Isolation>> Create(Bytes limit);
  ~Isolation();

  // Whether this cgroup is one that some ninja made for its jobs.
  static bool IsOne(std::string_view directory);

  // A process joins by writing "0" to this descriptor, which is closed on exec.
  int procs_fd() const { return procs_.get(); }

  // For Sensor::WatchChild().
  const std::string& directory() const { return directory_; }

 private:
  struct Groups;
  Isolation();

  std::unique_ptr<Groups> groups_;
  std::string directory_;
  Fd procs_;
};

}  // namespace headroom
