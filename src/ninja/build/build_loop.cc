#include "ninja/build/build_loop.h"

#include <array>

#include "base/text.h"
#include "governor/lessons.h"
#include "toolchain/command.h"

namespace headroom {
namespace {

using Standing = Outcome::Standing;
using Status = BuildResult::Status;

constexpr int kInterrupted = 130;
constexpr Bytes kRoomyDisk = 8_GiB;  // Hardly any output is larger.

// As Ninja reports it.
int CodeOf(const Exit& exit) {
  const bool interrupted =
      exit.cause == Exit::Cause::kInterrupted || exit.cause == Exit::Cause::kTerminated;
  return exit.is_direct && interrupted ? kInterrupted : exit.code;
}

int32_t WholeMilliseconds(Seconds time) {
  return static_cast<int32_t>(std::chrono::duration_cast<std::chrono::milliseconds>(time).count());
}

}  // namespace

BuildResult ErrorResult(const Error& error) {
  return {error.fatal ? Status::kFatal : Status::kError, error.message, /*exit_code=*/1};
}

BuildLoop::BuildLoop(const BuildContext& context, Workspace& workspace, Plan& plan,
                     EdgeFiles& files, std::optional<Jobserver> jobserver)
    : context_(context),
      workspace_(workspace),
      graph_(workspace.graph()),
      plan_(plan),
      files_(files),
      slots_(context.options, std::move(jobserver)) {
  for (const EdgeId edge : plan_.Unfinished()) {
    if (plan_.WillRunCommand(edge)) progress_.Planned(LoggedDuration(edge));
  }
}

BuildResult BuildLoop::Run(bool regenerating) {
  if (!context_.options.dry_run) {
    if (const Result<> ready = StartGovernor(regenerating); !ready.ok()) {
      return ErrorResult(ready.error());
    }
  }
  context_.listener.OnRoundStarted({.regenerating = regenerating, .max_jobs = slots_.max_jobs()});
  BuildResult result = RunToEnd();
  slots_.Release(0);
  if (machine_) machine_->WakeClientFor({});
  if (governor_) context_.listener.OnMemorySummary(timeline_->Close(governor_->Summary()));
  files_.Close();
  context_.listener.OnRoundFinished();
  return result;
}

Result<> BuildLoop::StartGovernor(bool regenerating) {
  const Directory& directory = workspace_.directory();
  const MemorySettings& memory = context_.options.memory;
  const auto describe = [this](uint32_t id) {
    return sizes_ ? FactsOfEdge(graph_, *sizes_, EdgeId(id)) : JobFacts();
  };
  timeline_.emplace(
      RecorderSettings{RunOrigin::OfThisProcess(AbsolutePathOf(directory)), directory.fd(),
                       workspace_.StatePath(kTimelineFileName), describe},
      context_.listener);
  GovernorSettings settings{.enabled = memory.enabled,
                            .max_jobs = slots_.width(),
                            .budget_origin = memory.budget_origin,
                            .explain = memory.explain};
  if (memory.enabled) {
    // Until it is regenerated, the manifest may not declare the pools that settings name.
    const std::span pools = std::span(memory.pools).first(regenerating ? 0 : memory.pools.size());
    ASSIGN_OR_RETURN(settings.pools, PoolQuotas(workspace_, pools));
    ASSIGN_OR_RETURN(sizes_, KnownSizes::Load(workspace_, memory.profile));
  }
  // The log is told when the edge is committed.
  const auto learn = [this](JobId job, const JobRecord& record) {
    sizes_->Remember(sizes_->Identify(EdgeOf(job), attempts_.at(EdgeOf(job)).command), record);
    timeline_->Learned(Index(job), record);
  };
  governor_.emplace(machine_.emplace(directory, memory, *timeline_), settings,
                    Client{*timeline_, learn});
  if (sizes_) RETURN_IF_ERROR(AddJobs(workspace_, plan_, *sizes_, plan_.Unfinished(), *governor_));
  if (memory.enabled) machine_->HeedSuspension(context_.suspension);
  governor_->WatchInBackground();
  return {};
}

BuildResult BuildLoop::RunToEnd() {
  const Cancellation& cancellation = context_.cancellation;
  while (true) {
    if (const Result<> started = StartReadyEdges(); !started.ok()) return Stop(started.error());
    if (!plan_.HasWork() && running() == 0) return Succeed();
    if (cancellation.requested()) return Interrupt(cancellation.signal());
    if (running() == 0 && (HasFailedTooOften() || plan_.ready().empty())) return GiveUp();

    std::optional<Outcome> outcome = Wait();
    // A console job gets a terminal's Ctrl-C when we do, so how it ended proves nothing.
    if (cancellation.requested()) return Interrupt(cancellation.signal());
    if (!outcome) continue;

    Attempt attempt = std::move(attempts_.extract(EdgeOf(outcome->job)).mapped());
    slots_.Release(running());
    slots_.ReadLoad();
    if (outcome->standing == Standing::kVoid) {
      PutBack(attempt);
    } else if (CodeOf(outcome->exit) == kInterrupted) {
      return Interrupt(/*signal=*/0);
    } else if (const Result<> finished = Finish(attempt, *outcome); !finished.ok()) {
      return Stop(finished.error());
    }
  }
}

Result<> BuildLoop::StartReadyEdges() {
  wants_token_ = false;
  while (!plan_.ready().empty() && slots_.HasRoom(running()) && !HasFailedTooOften() &&
         !context_.cancellation.requested()) {
    const std::optional<EdgeId> edge = Choose();
    if (!edge) break;
    if (ready_phonies_.erase(*edge) > 0) {
      plan_.Take(*edge);
      ASSIGN_OR_RETURN(const PlanChange change, plan_.Finish(*edge));
      RETURN_IF_ERROR(Count(change));
      continue;
    }
    // Only now is a token taken, so a job that waits for memory keeps none from others.
    wants_token_ = !slots_.Claim(running());
    if (wants_token_) break;
    plan_.Take(*edge);
    RETURN_IF_ERROR(Start(*edge));
  }
  return {};
}

std::optional<EdgeId> BuildLoop::Choose() {
  for (const EdgeId edge : plan_.TakeArrivals()) {
    if (graph_.IsPhony(edge)) {
      ready_phonies_.insert(edge);
    } else if (governor_) {
      governor_->Offer(JobOf(edge));
    }
  }
  const EdgeId first = plan_.ready().front();
  if (!governor_ || graph_.IsPhony(first)) return first;
  // Where the governor picks the order, it must be offered what lies behind phony edges too.
  if (sizes_ && slots_.width() > 1 && !ready_phonies_.empty()) return *ready_phonies_.begin();
  const std::optional<JobId> job = governor_->Admit(JobOf(first));
  return job ? std::optional(EdgeOf(*job)) : std::nullopt;
}

Result<> BuildLoop::Start(EdgeId edge) {
  Attempt attempt{.started = Elapsed()};
  for (const NodeId output : graph_.Outputs(edge)) attempt.outputs.push_back(graph_.Path(output));
  ASSIGN_OR_RETURN(attempt.description, graph_.Evaluate(edge, Key::kDescription));
  ASSIGN_OR_RETURN(attempt.command, graph_.Evaluate(edge, Key::kCommand));
  if (context_.options.explain) attempt.reasons = plan_.Explanations(edge);
  progress_.Started();
  context_.listener.OnJobStarted(Describe(edge, attempt), progress_.Read(attempt.started));

  Result<AttemptFiles> files = files_.Prepare(edge);
  if (!files.ok()) {
    if (files.error().fatal) return files.error();
    // Ninja reports this on a line of its own, and then stops without a reason.
    context_.listener.OnMessage(BuildListener::Severity::kError, files.error().message);
    return Error{};
  }
  attempt.files = *std::move(files);

  if (governor_) {
    const Result<bool> started = governor_->Start(
        JobOf(edge), {.command = attempt.command, .console = graph_.UsesConsole(edge)});
    if (!started.ok()) {
      files_.Leave(attempt.files, /*code=*/1);
      return started.error();
    }
    if (!*started) {
      PutBack(attempt);
      slots_.Release(running());
      return {};
    }
    timeline_->Started(Index(edge), attempt.outputs.front());
    // The first test spares most commands a second reading.
    if (Contains(attempt.command, "cache") && ReadCommand(attempt.command).cached) {
      timeline_->KeepHoweverSmall();
    }
  } else {
    pretended_.push_back(edge);
  }
  attempts_.emplace(edge, std::move(attempt));
  return {};
}

std::optional<Outcome> BuildLoop::Wait() {
  if (governor_) {
    const std::array wakers = {context_.cancellation.fd(), slots_.token_fd()};
    machine_->WakeClientFor(std::span(wakers).first(wants_token_ ? 2 : 1));
    return governor_->Wait();
  }
  const EdgeId edge = pretended_.front();
  pretended_.pop_front();
  return Outcome{.job = JobOf(edge)};
}

void BuildLoop::PutBack(const Attempt& attempt) {
  files_.Undo(attempt.files);
  plan_.PutBack(attempt.files.edge);
  progress_.Withdrawn();
}

Result<> BuildLoop::Finish(Attempt& attempt, Outcome& outcome) {
  const EdgeId edge = EdgeOf(outcome.job);
  int code = CodeOf(outcome.exit);
  std::string& output = outcome.exit.output;
  const Seconds ended = Elapsed();
  const bool cut_short = outcome.standing == Standing::kCutShort;
  if (cut_short) files_.Undo(attempt.files);
  if (const Result<> deps = files_.CollectDeps(attempt.files, output); !deps.ok()) {
    if (deps.error().fatal) return deps.error();
    if (code == 0) {
      code = 1;
      output += (output.empty() ? "" : "\n") + deps.error().message;
    }
  }

  const Seconds took = ended - attempt.started;
  progress_.Finished(LoggedDuration(edge), took);
  const JobMemory memory = AsJobMemory(outcome.record, outcome.waited);
  if (timeline_) {
    timeline_->Finished(Index(edge), code == 0, Bytes(memory.peak_bytes), outcome.waited);
  }
  context_.listener.OnJobFinished(Describe(edge, attempt), {code, output, took.count(), memory},
                                  progress_.Read(ended));

  if (code != 0) {
    if (outcome.bus_error) WarnOfFullDisk(attempt);
    if (!cut_short) files_.Leave(attempt.files, code);
    plan_.Fail(edge);
    ++failures_;
    last_failure_code_ = code;
    return {};
  }
  const EdgeRun run{.start_ms = WholeMilliseconds(attempt.started),
                    .end_ms = WholeMilliseconds(ended),
                    .record = outcome.record};
  ASSIGN_OR_RETURN(const PlanChange change, files_.Commit(attempt.files, run));
  return Count(change);
}

Result<> BuildLoop::Count(const PlanChange& change) {
  for (const EdgeId edge : change.added) progress_.Planned(LoggedDuration(edge));
  for (const EdgeId edge : change.dropped) progress_.Dropped(LoggedDuration(edge));
  if (!sizes_ || change.added.empty()) return {};
  return AddJobs(workspace_, plan_, *sizes_, change.added, *governor_);
}

// A linker that maps its output says nothing of the disk, and has freed the space again by now.
void BuildLoop::WarnOfFullDisk(const Attempt& attempt) {
  const Result<Bytes> free = workspace_.directory().FreeSpace(attempt.outputs.front());
  if (!free.ok() || *free > kRoomyDisk) return;
  context_.listener.OnMessage(
      BuildListener::Severity::kWarning,
      Concat(attempt.outputs.front(),
             " died of SIGBUS, which usually means that the disk was full: ", FormatBytes(*free),
             " is free there"));
}

BuildResult BuildLoop::Succeed() const {
  const EdgeId unbuilt = plan_.FindUnbuilt();
  if (unbuilt == kNone<EdgeId>) return {Status::kBuilt};
  const std::string_view output = graph_.Path(graph_.Outputs(unbuilt).front());
  return {Status::kStopped, Concat("internal error: '", output, "' was not built"), 1};
}

BuildResult BuildLoop::Interrupt(int signal) {
  Abort(signal);
  return {Status::kStopped, "interrupted by user", kInterrupted, /*cancelled=*/true};
}

BuildResult BuildLoop::Stop(const Error& error) {
  Abort(error.fatal ? SIGTERM : 0);
  return error.fatal ? ErrorResult(error) : BuildResult{Status::kStopped, error.message, 1};
}

BuildResult BuildLoop::GiveUp() const {
  const char* reason = "cannot make progress due to previous errors";
  if (HasFailedTooOften()) {
    reason = context_.options.failures_allowed > 1 ? "subcommands failed" : "subcommand failed";
  }
  return {Status::kStopped, reason, last_failure_code_};
}

// Without a signal the jobs are left to end by themselves, unless the build is cancelled meanwhile.
void BuildLoop::Abort(int signal) {
  if (!governor_) return;
  const Cancellation& cancellation = context_.cancellation;
  const auto stop = [this](int signal) {
    machine_->SetSignalToPassOn(signal);
    governor_->Stop(signal != 0 ? std::optional(Action::kPassOn) : std::nullopt,
                    /*spare_console=*/signal == SIGINT && IsTerminalsForeground());
  };
  stop(signal);
  bool cancelled = signal != 0;
  while (governor_->running() > 0) {
    const int waker = cancellation.fd();
    machine_->WakeClientFor(std::span(&waker, cancelled ? 0 : 1));
    governor_->Wait();
    if (cancellation.requested() && !std::exchange(cancelled, true)) stop(cancellation.signal());
  }
  for (const auto& [edge, attempt] : attempts_) files_.CleanUp(attempt.files);
  attempts_.clear();
}

bool BuildLoop::HasFailedTooOften() const {
  const int allowed = context_.options.failures_allowed;
  return allowed > 0 && failures_ >= allowed;
}

std::optional<Seconds> BuildLoop::LoggedDuration(EdgeId edge) const {
  const LogEntry* entry = workspace_.build_log().Find(graph_.Path(graph_.Outputs(edge).front()));
  if (entry == nullptr || entry->end_ms < entry->start_ms) return std::nullopt;
  return std::chrono::milliseconds(int64_t{entry->end_ms} - entry->start_ms);
}

JobInfo BuildLoop::Describe(EdgeId edge, const Attempt& attempt) const {
  return {.id = Index(edge),
          .outputs = attempt.outputs,
          .command = attempt.command,
          .description = attempt.description,
          .console = graph_.UsesConsole(edge),
          .reasons = attempt.reasons};
}

}  // namespace headroom
