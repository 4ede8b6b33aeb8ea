// The governor's second client. The build tool decides what is ready and how many may run, by
// starting them: each compiler that it starts turns into a shim, which calls us and waits. We offer
// that job to the governor, and tell the shim to start, to start again or to finish. The command
// itself is only our child, in our own process group and on our own streams.
#include "guard/guard.h"

#include <cstdlib>
#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "base/text.h"
#include "governor/governor.h"
#include "guard/guard_record.h"
#include "guard/missed.h"
#include "guard/shim_machine.h"
#include "platform/preload.h"
#include "platform/program.h"
#include "platform/stand_in.h"
#include "preload/hook.h"
#include "sizes/history.h"
#include "sizes/profile.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr int kUnboundedJobs = 1 << 16;  // The build tool enforces its own -j.

// The error is a clause that says why there can be no hook.
Result<std::vector<std::string>> HookVariables() {
  const std::string shim = OwnProgramPath();
  if (shim.empty()) return Error{"/proc is not mounted"};
  ASSIGN_OR_RETURN(const std::string hook, InstallPreload(preload::hook));
  std::vector<std::string> variables =
      PreloadVariables(hook, OwnVariable("LD_PRELOAD"), OwnVariable("ASAN_OPTIONS"));
  variables.push_back(Concat(kShimVariable, '=', shim));
  variables.push_back(Concat(kProgramsVariable, '=', NamesOfDriversAndLinkers(),
                             std::getenv(kOwnNinjaVariable) != nullptr ? " ninja" : ""));
  return variables;
}

class Guard {
 public:
  Guard(const Directory& directory, const MemorySettings& settings, Profile profile,
        std::string_view program, MemoryListener& listener)
      : directory_(directory),
        listener_(listener),
        profile_(std::move(profile)),
        record_(program, listener),
        machine_(directory, settings, listener, tuning_),
        governor_(machine_,
                  {.max_jobs = kUnboundedJobs,
                   .budget_origin = settings.budget_origin,
                   .explain = settings.explain},
                  {record_.timeline(),
                   [this](JobId job, const JobRecord& record) { Learn(job, record); }}) {}

  Result<GuardResult> Run(const std::vector<std::string>& words) {
    Child command({words.front(), words, Environment()}, signals_, {});
    if (command.pid() < 0) return Error{Concat("cannot start a process: ", ErrnoText())};
    command_ = command.pid();
    PrepareToServe();
    SetOwnName("headroom");
    governor_.WatchInBackground(suspension_);

    std::optional<ExitStatus> status;
    for (std::vector<int> wakers; !(status = PassSignalsTo(command));) {
      AcceptShims();
      for (const ShimMachine::Call& call : machine_.TakeCalls()) Answer(call);
      if (machine_.ShouldSearch()) AdoptMissed();
      StartWhatFits();
      wakers = {signals_.fd(), socket_ ? socket_->fd() : -1};
      machine_.AddDescriptors(wakers);
      if (const std::optional<Outcome> outcome = governor_.Wait(wakers)) Conclude(*outcome);
    }

    // What the command has left running in the background is none of our business.
    socket_.reset();
    governor_.Stop(/*signal=*/0, /*spare_console=*/false);
    machine_.LetGo();
    while (governor_.running() > 0) {
      if (const std::optional<Outcome> outcome = governor_.Wait()) CountIfMissed(outcome->job);
    }
    result_.status = *status;
    result_.summary = record_.Close(governor_.Summary());
    return result_;
  }

 private:
  std::vector<std::string> Environment() {
    Result<Listener> socket = Listener::Open();
    Result<std::vector<std::string>> hook = socket.ok() ? HookVariables() : socket.error();
    if (!hook.ok()) {
      listener_.OnMemoryWarning(Concat("compilers can be paused, but not held back or run again: ",
                                       hook.error().message));
    }
    std::vector<std::string> variables = hook.ok() ? *std::move(hook) : std::vector<std::string>();
    if (socket.ok()) socket_.emplace(*std::move(socket));
    variables.push_back(Concat(kGuardVariable, '=', socket_ ? socket_->path() : ""));
    variables.push_back(record_.Variable());
    std::ranges::copy(machine_.child_settings(), std::back_inserter(variables));
    return variables;
  }

  // Returns the command's status once it has ended.
  std::optional<ExitStatus> PassSignalsTo(Child& command) {
    while (const std::optional<SignalQueue::Signal> signal = signals_.Take()) {
      if (signal->number != SIGCHLD && !signal->from_kernel) command.Signal(signal->number);
      if (signal->number == SIGTSTP) suspension_.Request();
    }
    return command.TryReap();
  }

  void AcceptShims() {
    while (std::optional<Connection> shim = socket_ ? socket_->Accept() : std::nullopt) {
      if (shim->open()) machine_.AddShim(*std::move(shim));
    }
  }

  void Answer(const ShimMachine::Call& call) {
    if (call.what == ShimMachine::Call::kOffers) {
      Offer(call.job);
    } else if (call.what == ShimMachine::Call::kAsksToSpeak) {
      if (governor_.Spare(call.job)) machine_.Tell(call.job, {.says = Says::kSpeak});
    } else {
      if (waiting_.erase(call.job) > 0) governor_.Withdraw(call.job);
      machine_.Remove(call.job);
    }
  }

  void Offer(JobId job) {
    const Message& offer = machine_.offer(job);
    const Surroundings around = SurroundingsOf(offer, directory_);
    // A launcher that has lost its environment cannot tell that it is part of a job already.
    const auto is_peer = [this](pid_t pid) { return machine_.IsPeer(pid); };
    if (around.variable(kGuardVariable).empty() &&
        IsInsideJob(proc_, machine_.pid(job), command_, is_peer)) {
      return machine_.Remove(job);
    }
    // What the whole build inherits as its input is not meant for this job.
    const bool is_fed = offer.stdin_source != 0 && offer.stdin_source != own_stdin_.source;
    JobSpec spec{.name = names_.emplace_back(offer.name),
                 .traits = ReadCommand(offer.command, around),
                 .runs_once = offer.once || is_fed,
                 .known = profile_.Find(Identify(job))};
    if (spec.traits.role == Role::kNestedBuild) return machine_.Remove(job);
    // It was put behind the launcher, so it is a compiler whatever its name.
    if (spec.traits.role == Role::kOther) spec.traits.role = Role::kCompile;
    if (!spec.known) spec.known = history_.Find(Identify(job));
    governor_.Add(job, std::move(spec));
    governor_.Offer(job);
    waiting_.insert(job);
  }

  void AdoptMissed() {
    const auto is_governed = [this](pid_t pid) {
      return machine_.IsPeer(pid) || machine_.IsMissed(pid);
    };
    for (MissedProcess& process : FindMissed(proc_, command_, is_governed, tuning_)) {
      const JobId job = machine_.AddMissed(process.pid);
      JobSpec spec{.name = names_.emplace_back(process.name), .runs_once = true};
      spec.traits.kind = Concat("missed ", process.name);
      if (process.is_compiler) spec.traits.first_guess = ReadCommand("cc -c").first_guess;
      governor_.Add(job, std::move(spec));
      governor_.Offer(job);
      std::ignore = governor_.Start(job, {});  // It has not waited to be admitted.
      missed_[job] = std::move(process);
    }
  }

  void StartWhatFits() {
    while (!waiting_.empty()) {
      const std::optional<JobId> job = governor_.Admit(*waiting_.begin());
      if (!job) break;
      waiting_.erase(*job);
      std::ignore = governor_.Start(*job, {.command = machine_.offer(*job).command});
      record_.Started(*job, Identify(*job));
    }
  }

  void Conclude(const Outcome& outcome) {
    const JobId job = outcome.job;
    if (outcome.withdrawn || outcome.cut_short) machine_.DiscardOutput(job);
    if (outcome.withdrawn && machine_.CanRunAgain(job)) {
      governor_.Offer(job);
      waiting_.insert(job);
      return;
    }
    if (!outcome.withdrawn) {
      record_.timeline().Finished(Index(job), outcome.exit.succeeded(), outcome.memory);
    }
    const bool undone = outcome.withdrawn && outcome.exit.succeeded();
    machine_.Tell(job, {.says = Says::kFinish,
                        .code = outcome.exit.code,
                        .signal = undone ? SIGTERM : outcome.exit.signal});
    CountIfMissed(job);
    machine_.Remove(job);
  }

  void CountIfMissed(JobId job) {
    const auto missed = missed_.extract(job);
    if (!missed || !(missed.mapped().is_compiler || machine_.WasPaused(job))) return;
    if (result_.missed++ == 0) result_.first_missed = missed.mapped().name;
    result_.missed_and_paused += machine_.WasPaused(job) ? 1 : 0;
  }

  JobIdentity Identify(JobId job) const {
    const Message& offer = machine_.offer(job);
    return {offer.folder, offer.name, offer.input, offer.command};
  }

  void Learn(JobId job, const JobRecord& record) {
    if (!missed_.contains(job)) history_.Record(Identify(job), record);
    record_.timeline().Learned(Index(job), record);
  }

  const Directory& directory_;
  MemoryListener& listener_;
  const Tuning tuning_;
  const SignalQueue signals_;
  const StdinState own_stdin_ = StdinState::Now();
  const Profile profile_;
  GuardRecord record_;
  History history_ = History::ForThisUser();
  ProcFs proc_{""};
  std::optional<Listener> socket_;
  pid_t command_ = 0;

  std::deque<std::string> names_;
  std::set<JobId> waiting_;  // Oldest first.
  std::map<JobId, MissedProcess> missed_;
  GuardResult result_;

  Suspension suspension_;
  ShimMachine machine_;
  Governor governor_;
};

}  // namespace

Result<GuardResult> RunGuarded(const std::vector<std::string>& command,
                               const MemorySettings& settings, MemoryListener& listener) {
  ASSIGN_OR_RETURN(const Directory root, Directory::Open("/"));
  Profile profile;
  if (!settings.profile.empty()) {
    ASSIGN_OR_RETURN(const Directory here, Directory::Open("."));
    ASSIGN_OR_RETURN(profile, Profile::Load(here.fd(), settings.profile));
  }
  return Guard(root, settings, std::move(profile), FileName(command.front()), listener)
      .Run(command);
}

}  // namespace headroom
