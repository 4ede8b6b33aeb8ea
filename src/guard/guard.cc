// The governor's second client. The command is our child, in our own process group and on our own
// streams, and we are the subreaper of all that it starts. To the governor all of that is one job,
// divided from the start. We only name its parts, look up and store their sizes, and stand in for
// the command towards whoever started us.
#include "guard/guard.h"

#include <csignal>
#include <tuple>

#include "base/text.h"
#include "governor/governor.h"
#include "guard/guard_record.h"
#include "guard/part_name.h"
#include "host/real_machine.h"
#include "host/signals.h"
#include "platform/program.h"
#include "platform/stand_in.h"
#include "sizes/history.h"
#include "sizes/profile.h"
#include "sizes/shipped_profiles.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr JobId kWholeCommand{};

class Guard {
 public:
  Guard(const Directory& directory, const MemorySettings& settings, Profile profile,
        std::string_view program, MemoryListener& listener)
      : directory_(directory),
        program_(program),
        listener_(listener),
        profile_(std::move(profile)),
        record_(program, listener),
        machine_(directory, settings, listener),
        parking_(machine_.CheckParking()),
        governor_(machine_,
                  {.moves_work = parking_.ok(),
                   .budget_origin = settings.budget_origin,
                   .explain = settings.explain},
                  {.listener = record_.timeline(),
                   .learn = [this](JobId part, const JobRecord& seen) { Learn(part, seen); },
                   .part_found = [this](JobId part) { Describe(part); },
                   .part_ended = [this](JobId part, bool was_killed,
                                        Bytes peak) { End(part, was_killed, peak); }}) {}

  Result<GuardResult> Run(const std::vector<std::string>& words) {
    if (!machine_.sees_processes()) {
      listener_.OnMemoryWarning(
          "the build runs unguarded, since /proc does not show its processes");
    }
    shipped_.SearchAround({.build_directory = AbsolutePathOf(directory_)});
    AdoptOrphans();
    machine_.WakeClientFor(signals_.fds());
    governor_.WatchInBackground();
    governor_.Add(kWholeCommand,
                  {.name = program_, .handling = Handling::kPause, .shows_parts = true});
    governor_.Offer(kWholeCommand);
    std::ignore = governor_.Start(kWholeCommand, {.console = true, .is_descendants = true});
    machine_.WaitForFuse();

    std::vector<std::string> variables = machine_.child_settings();
    variables.push_back(record_.Variable());
    Child command({words.front(), words, std::move(variables)}, signals_);
    const int error = errno;
    PrepareToServe();
    const ExitStatus status = command.pid() > 0 ? StandIn(command) : ExitStatus();
    SeeOut(command);
    governor_.Finish(kWholeCommand, ExitOf(status.code, status.signal));
    machine_.WakeClientFor({});
    while (governor_.running() > 0) governor_.Wait();
    if (command.pid() < 0) return Error{Concat("cannot start a process: ", ErrnoText(error))};

    const MemorySummary summary = record_.Close(governor_.Summary());
    if (summary.mattered && !parking_.ok()) {
      listener_.OnMemoryWarning(
          Concat("jobs could only be paused, and not parked: ", parking_.error().message));
    }
    return GuardResult{status, summary};
  }

 private:
  ExitStatus StandIn(Child& command) {
    while (true) {
      PassSignalsTo(command);
      if (const std::optional<ExitStatus> status = command.ReapAll()) return *status;
      governor_.Wait();
    }
  }

  // What the command leaves in the background runs on unguarded, but not while it depends on us.
  // Were all that we hold let go at once, it would run into the limit.
  void SeeOut(Child& command) {
    while (governor_.HoldsParts()) {
      if (is_told_to_end_) governor_.EndHeldParts();
      constexpr Seconds kLookAgain = 50ms;
      governor_.Wait(kLookAgain);
      PassSignalsTo(command);
      command.ReapAll();
    }
  }

  void PassSignalsTo(Child& command) {
    signals_.StopIfAsked(command);
    while (const std::optional<SignalQueue::Signal> signal = signals_.Take()) {
      if (signal->is_ours_alone) command.Signal(signal->number);
      if (signal->number == SIGCONT) governor_.WasContinued();
      if (!signal->asks_to_end()) continue;
      is_told_to_end_ = true;
      machine_.SetSignalToPassOn(signal->number);
      governor_.ExpectEnd();
    }
  }

  void Describe(JobId part) {
    std::optional<NamedPart> named = NamePart(machine_.ErrandOfPart(part), directory_);
    if (!named) return;
    const NamedPart& kept = parts_[part] = *std::move(named);
    JobSpec spec{.name = kept.name, .traits = kept.traits, .known = SizeOf(kept.identity())};
    governor_.Describe(part, std::move(spec));
    record_.Started(part, kept);
  }

  std::optional<JobRecord> SizeOf(const JobIdentity& job) {
    if (const std::optional<JobRecord> named = profile_.Find(job)) return named;
    shipped_.SearchAround(job);
    const std::optional<JobRecord> own = history_.Find(job);
    const std::optional<JobRecord> shipped = shipped_.Find(job);
    return own && BeatsShipped(*own, shipped) ? own : shipped;
  }

  void Learn(JobId part, const JobRecord& seen) {
    if (const auto named = parts_.find(part); named != parts_.end()) {
      history_.Record(named->second.identity(), seen);
      record_.timeline().Learned(Index(part), seen);
    }
  }

  void End(JobId part, bool was_killed, Bytes peak) {
    record_.timeline().Finished(Index(part), !was_killed, peak, /*waited=*/0s);
    parts_.erase(part);
  }

  const Directory& directory_;
  const std::string program_;
  MemoryListener& listener_;
  const SignalQueue signals_;
  bool is_told_to_end_ = false;
  const Profile profile_;
  ShippedProfiles shipped_;
  GuardRecord record_;
  History history_ = History::ForThisUser();
  std::unordered_map<JobId, NamedPart> parts_;  // Those that run.

  RealMachine machine_;
  const Result<> parking_;
  Governor governor_;
};

}  // namespace

Result<GuardResult> RunGuarded(const std::vector<std::string>& command,
                               const MemorySettings& settings, MemoryListener& listener) {
  const Result<Directory> here = Directory::Open(".");
  ASSIGN_OR_RETURN(const Directory root, Directory::Open("/"));
  const Directory& directory = here.ok() ? *here : root;
  Profile profile;
  if (!settings.profile.empty()) {
    ASSIGN_OR_RETURN(profile, Profile::Load(directory.fd(), settings.profile));
  }
  return Guard(directory, settings, std::move(profile), FileName(command.front()), listener)
      .Run(command);
}

}  // namespace headroom
