// Headroom as a library: build the targets of a Ninja manifest within the memory there is.
//
//   headroom::BuildListener quiet;
//   headroom::Builder builder({.directory = "out"}, quiet);
//   const headroom::BuildResult result = builder.Build({"app"});
//
// The library never prints, exits or changes directory, and handles no signal but SIGURG. Times are
// in seconds. References and views last only for the call that passes them.
#pragma once

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/memory_events.h"

namespace headroom {

// Each field is the command-line option named beside it.
struct BuildOptions {
  std::string directory = ".";           // -C
  std::string manifest = "build.ninja";  // -f
  std::optional<int> jobs;            // -j; 0 is unlimited. Unset: the jobserver, or DefaultJobs().
  int failures_allowed = 1;           // -k; 0 is unlimited.
  double max_load = 0;                // -l; 0 is unlimited.
  bool dry_run = false;               // -n
  bool explain = false;               // -d explain
  bool statistics = false;            // -d stats
  bool keep_depfiles = false;         // -d keepdepfile
  bool keep_rspfiles = false;         // -d keeprsp
  bool phony_cycle_is_error = false;  // -w phonycycle=err
  std::string makeflags;              // A value of MAKEFLAGS, to share its jobserver.
  MemorySettings memory;
};

// The job limit that suits the processors this process may use.
int DefaultJobs();

// A run of commands. One that regenerates the manifest may come before the one for the targets.
struct BuildRound {
  bool regenerating = false;
  int max_jobs = 0;
};

// Counts of commands in this round. An attempt that is evicted or retried is taken back.
struct BuildProgress {
  int total = 0;  // Falls when restat prunes edges, and grows when dyndep files add some.
  int started = 0;
  int finished = 0;     // Failures included.
  double elapsed = 0;   // Since the manifest began to load.
  double fraction = 0;  // Of the expected command time that is done; zero until one finishes.
};

struct JobInfo {
  uint32_t id = 0;                            // The same in every event of a round.
  std::span<const std::string_view> outputs;  // Never empty.
  std::string_view command;
  std::string_view description;          // May be empty.
  bool console = false;                  // It shares this process's terminal.
  std::span<const std::string> reasons;  // Why it runs, if `explain` is set.
};

struct JobResult {
  int code = 0;             // The exit status, or 128 + signal. Zero is success.
  std::string_view output;  // Its stdout and stderr together; empty for a console job.
  double seconds = 0;
  JobMemory memory;
};

// Where our own time went.
struct BuildStatistics {
  struct Phase {
    std::string_view name;
    int count = 0;
    double seconds = 0;
  };

  std::vector<Phase> phases;
  size_t paths = 0;       // That the manifest names.
  size_t path_slots = 0;  // In the hash table that finds them.
};

// Receives events on the thread that called Build. No job starts while a method runs, though
// those that run stay watched. None may throw. OnEvicted and OnRetried are inherited.
class BuildListener : public MemoryListener {
 public:
  enum class Severity : uint8_t { kInfo, kWarning, kError };

  // Something that does not end the build, such as a log that had to be repaired.
  virtual void OnMessage(Severity /*severity*/, std::string_view /*text*/) {}
  // Commands run only between these two.
  virtual void OnRoundStarted(const BuildRound& /*round*/) {}
  virtual void OnRoundFinished() {}
  // Once for each attempt.
  virtual void OnJobStarted(const JobInfo& /*job*/, const BuildProgress& /*progress*/) {}
  // Once for each job that succeeds or fails for good; not for those that a cancellation ends.
  virtual void OnJobFinished(const JobInfo& /*job*/, const JobResult& /*result*/,
                             const BuildProgress& /*progress*/) {}
  // At the end, if `statistics` is set and the manifest was loaded and up to date.
  virtual void OnStatistics(const BuildStatistics& /*statistics*/) {}
};

struct BuildResult {
  enum class Status : uint8_t {
    kUpToDate,  // There was no work to do.
    kBuilt,
    kStopped,  // Building the targets began but did not finish.
    kError,    // It could not begin: a bad manifest or target, or a failed regeneration.
    kFatal,    // An error that Ninja words as "fatal".
  };

  Status status = Status::kUpToDate;
  std::string message;     // Why not, such as "subcommand failed".
  int exit_code = 0;       // What the command line would exit with; zero is success.
  bool cancelled = false;  // By Cancel, or by a command that was itself interrupted.
};

class Builder {
 public:
  // `listener` must outlive the builder.
  Builder(BuildOptions options, BuildListener& listener);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // Loads the manifest, regenerates it if need be, and builds `targets`, or else the default ones.
  // Every call starts afresh from what is on disk. Calls must not overlap.
  BuildResult Build(const std::vector<std::string>& targets = {});

  // Makes Build send `signal` to its commands, wait for them, remove their partial outputs and
  // return. It is final: later calls of Build start no command. Safe to call from a signal
  // handler, a listener or another thread.
  void Cancel(int signal = SIGTERM) noexcept;

  // Stops the commands and then this whole process, as Ctrl-Z stops a process group; they go on
  // when the process is continued. For a handler of SIGTSTP, while commands run with memory
  // enabled.
  void Suspend() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headroom
