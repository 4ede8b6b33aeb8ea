// The governor's side of preload/spill.cc: where a job's heap may go, and how much of it has gone.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

struct SpillAccount;

// The first of `folders` that is on a disk with `needed` free, and that we can make a file in.
// Local disks come before those of a network. The error says what is wrong with each.
Result<std::string> ChooseSpillFolder(const std::vector<std::string>& folders, Bytes needed);

// Where to look, in order. `chosen` is the folder that the user names, if any.
std::vector<std::string> SpillFolders(const std::string& build_folder, const std::string& chosen);

// Lasts for one run of one job. It holds nothing that could outlive the processes.
class Spill {
 public:
  static constexpr int kMostOnDisk = 8;  // Times the memory. Past that, a job is a runaway.

  // The job's processes will together keep `allowance` in memory, and the rest in `folder`.
  static Result<std::unique_ptr<Spill>> Create(const std::string& folder, Bytes allowance,
                                               Bytes memory);
  Spill(const Spill&) = delete;
  ~Spill();

  // The job needs both: the first in LD_PRELOAD, and the second, NAME=value, in its environment.
  const std::string& library() const { return library_; }
  std::string Variable() const;

  // What the job's files hold now. It also looks at how full the disk is.
  Bytes Measure();
  // The process that had more of the disk than it may at the last Measure(), or 0.
  int runaway() const { return runaway_; }
  // Of a job that has failed, what went wrong with its files, as a clause; or empty.
  std::string Trouble() const;

 private:
  Spill() = default;

  std::string library_;
  Fd shared_;
  SpillAccount* account_ = nullptr;
  Fd folder_;
  Bytes memory_;
  int runaway_ = 0;
};

}  // namespace headroom
