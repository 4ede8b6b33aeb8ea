#pragma once

#include <optional>

#include "engine/headroom.h"
#include "platform/jobserver.h"

namespace headroom {

// The ceilings, other than memory, on how many commands run at once: -j, -l, the jobserver and
// the limit on open files.
class JobSlots {
 public:
  JobSlots(const BuildOptions& options, std::optional<Jobserver> jobserver);

  int max_jobs() const { return max_jobs_; }
  // How many jobs are likely to run at once. A jobserver sets no limit here, but has one.
  int width() const { return width_; }

  // Looks at the load anew. The average lags far behind what we start, so this is done only when
  // a command has ended, never on a timer.
  void ReadLoad();

  // Whether all but the jobserver allow one more command beside `running` others.
  bool HasRoom(int running) const;
  // Takes the slot. False if that needs a token and the jobserver has none to give.
  bool Claim(int running);
  // Gives back the tokens of commands that have ended.
  void Release(int running);

  // Readable when Claim may succeed after all; -1 without a jobserver.
  int token_fd() const { return jobserver_ ? jobserver_->fd() : -1; }

 private:
  std::optional<Jobserver> jobserver_;
  int max_jobs_;
  int width_;
  double max_load_;
  double spare_load_ = 0;
  int descriptor_limit_;
};

// Connects to the jobserver that `options` offer, if they allow it, and says how that went.
std::optional<Jobserver> JoinJobserver(const BuildOptions& options, BuildListener& listener);

}  // namespace headroom
