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
        std::string_view program, Brood::Scope scope, MemoryListener& listener)
      : directory_(directory),
        scope_(scope),
        program_(program),
        listener_(listener),
        profile_(std::move(profile)),
        record_(program, listener,
                is_service() ? [this] { return governor_.Summary(); }
                             : std::function<MemorySummary()>()),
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
    FindShippedProfiles();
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
    Brood brood({words.front(), words, std::move(variables)}, signals_, scope_,
                [this] { return machine_.FusePid(); });
    const int error = errno;
    PrepareToServe();
    const Child& command = brood.command();
    const ExitStatus status = command.pid() > 0 ? StandIn(brood) : ExitStatus();
    SeeOut(brood);
    governor_.Finish(kWholeCommand, ExitOf(status.code, status.signal));
    machine_.WakeClientFor({});
    while (governor_.running() > 0) governor_.Wait();
    if (command.pid() < 0) return Error{Concat("cannot start a process: ", ErrnoText(error))};

    const MemorySummary summary = record_.Close(governor_.Summary());
    if (summary.mattered && !parking_.ok()) {
      listener_.OnMemoryWarning(
          Concat("jobs could only be paused, and not parked: ", parking_.error().message));
    }
    // What a guard inside another leaves behind goes to that one.
    if (is_told_to_end_ || !record_.is_outermost()) return GuardResult{status, summary};
    return GuardResult{status, summary, brood.LeftRunning()};
  }

 private:
  bool is_service() const { return scope_ == Brood::Scope::kAll; }

  void FindShippedProfiles() {
    shipped_ = {};
    shipped_.SearchAround({.build_directory = AbsolutePathOf(directory_)});
  }

  ExitStatus StandIn(Brood& brood) {
    while (true) {
      PassSignalsTo(brood);
      if (const std::optional<ExitStatus> status = brood.Reap()) return *status;
      governor_.Wait();
      if (!record_.IsFull()) continue;
      record_.TurnOver(governor_.Summary());
      FindShippedProfiles();  // That forgets the folders of the jobs too.
    }
  }

  // What the command leaves in the background runs on unguarded, but not while it depends on us.
  // Were all that we hold let go at once, it would run into the limit.
  void SeeOut(Brood& brood) {
    while (governor_.HoldsParts()) {
      if (is_told_to_end_) governor_.EndHeldParts();
      constexpr Seconds kLookAgain = 50ms;
      governor_.Wait(kLookAgain);
      PassSignalsTo(brood);
      brood.Reap();
    }
  }

  void PassSignalsTo(Brood& brood) {
    signals_.StopIfAsked(brood.command());
    while (const std::optional<SignalQueue::Signal> signal = signals_.Take()) {
      const bool asks_to_end = brood.PassOn(*signal);
      if (signal->number == SIGCONT) governor_.WasContinued();
      if (!asks_to_end) continue;
      is_told_to_end_ = true;
      machine_.SetSignalToPassOn(signal->number);
      governor_.ExpectEnd();
    }
  }

  void Describe(JobId part) {
    std::optional<NamedPart> named = NamePart(machine_.ErrandOfPart(part), directory_);
    if (!named) return;
    const NamedPart& kept = parts_[part] = *std::move(named);
    JobSpec spec{.name = kept.name, .traits = kept.traits};
    if (!kept.is_anonymous) spec.known = SizeOf(kept.identity());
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
      if (!named->second.is_anonymous) history_.Record(named->second.identity(), seen);
      record_.timeline().Learned(Index(part), seen);
    }
  }

  void End(JobId part, bool was_killed, Bytes peak) {
    // Statuses count a part's children as its own until they are large enough to be parts.
    if (peak > Bytes()) record_.timeline().ForgetSizesSeen(Index(part));
    record_.timeline().Finished(Index(part), !was_killed, peak, /*waited=*/0s);
    const auto named = parts_.extract(part);
    // A service has no last lines to say it in, and does not fail for it.
    if (was_killed && is_service() && !named.empty()) {
      listener_.OnMemoryWarning(Concat(named.mapped().name, " was killed (out of memory)"));
    }
  }

  const Directory& directory_;
  const Brood::Scope scope_;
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

// With memory not governed, we stay only if there is more to wait for than the command.
Result<GuardResult> RunUnguarded(const std::vector<std::string>& words, Brood::Scope scope) {
  const Program program{words.front(), words, {"NINJA_MEMORY=off"}};
  if (scope == Brood::Scope::kCommand) Become(program);
  const SignalQueue signals;
  AdoptOrphans();
  Brood brood(program, signals, scope);
  if (brood.command().pid() < 0) return Error{Concat("cannot start a process: ", ErrnoText())};
  Poller poller;
  for (const int fd : signals.fds()) poller.Add(fd);
  while (true) {
    signals.StopIfAsked(brood.command());
    while (const std::optional<SignalQueue::Signal> signal = signals.Take()) brood.PassOn(*signal);
    if (const std::optional<ExitStatus> status = brood.Reap()) return GuardResult{*status};
    poller.Wait(1s);
  }
}

}  // namespace

Result<GuardResult> RunGuarded(const std::vector<std::string>& command, Brood::Scope scope,
                               const MemorySettings& settings, MemoryListener& listener) {
  RETURN_IF_ERROR(Brood::Check(scope));
  if (!settings.enabled) return RunUnguarded(command, scope);
  const Result<Directory> here = Directory::Open(".");
  ASSIGN_OR_RETURN(const Directory root, Directory::Open("/"));
  const Directory& directory = here.ok() ? *here : root;
  Profile profile;
  if (!settings.profile.empty()) {
    ASSIGN_OR_RETURN(profile, Profile::Load(directory.fd(), settings.profile));
  }
  return Guard(directory, settings, std::move(profile), FileName(command.front()), scope, listener)
      .Run(command);
}

}  // namespace headroom
