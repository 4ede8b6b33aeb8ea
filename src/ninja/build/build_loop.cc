#include "ninja/build/build_loop.h"

#include <array>

namespace headroom {
namespace {

using Status = BuildResult::Status;

int32_t WholeMilliseconds(Seconds time) {
  return static_cast<int32_t>(std::chrono::duration_cast<std::chrono::milliseconds>(time).count());
}

EdgeRun RunToLog(Seconds started, Seconds ended, const JobMemory& memory) {
  EdgeRun run{.start_ms = WholeMilliseconds(started), .end_ms = WholeMilliseconds(ended)};
  if (memory.peak_bytes > 0) run.peak = Bytes(memory.peak_bytes);
  if (memory.mean_bytes > 0) run.mean = Bytes(memory.mean_bytes);
  if (memory.work_seconds > 0) run.work_ms = WholeMilliseconds(Seconds(memory.work_seconds));
  if (memory.threads > 0) run.threads = memory.threads;
  return run;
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
    if (const Result<> ready = Supervise(regenerating); !ready.ok()) {
      return ErrorResult(ready.error());
    }
  }
  context_.listener.OnRoundStarted({.regenerating = regenerating, .max_jobs = slots_.max_jobs()});
  BuildResult result = RunToEnd();
  slots_.Release(0);
  if (supervisor_) timeline_->OnMemorySummary(supervisor_->Summary());
  files_.Close();
  context_.listener.OnRoundFinished();
  return result;
}

Result<> BuildLoop::Supervise(bool regenerating) {
  const Directory& directory = workspace_.directory();
  timeline_.emplace(directory.fd(), workspace_.StatePath(kTimelineFileName), context_.listener);
  MemorySettings settings = context_.options.memory;
  if (regenerating) settings.pools.clear();  // The manifest may not declare them yet.
  std::unique_ptr<MemoryGuard> guard;
  if (settings.enabled) {
    ASSIGN_OR_RETURN(
        guard, MemoryGuard::Create(workspace_, plan_, settings, slots_.max_jobs(), *timeline_));
  }
  supervisor_.emplace(directory, plan_, std::move(guard));
  return {};
}

BuildResult BuildLoop::RunToEnd() {
  const Cancellation& cancellation = context_.cancellation;
  while (true) {
    if (const Result<> started = StartReadyEdges(); !started.ok()) return Stop(started.error());
    if (!plan_.HasWork()) return {Status::kBuilt};
    if (cancellation.requested()) return Interrupt(cancellation.signal());
    if (running() == 0 && (HasFailedTooOften() || plan_.ready().empty())) return GiveUp();

    std::optional<Outcome> outcome = Wait();
    // A console job gets a terminal's Ctrl-C when we do, so how it ended proves nothing.
    if (cancellation.requested()) return Interrupt(cancellation.signal());
    if (!outcome) continue;

    Attempt attempt = std::move(attempts_.extract(outcome->edge).mapped());
    slots_.Release(running());
    slots_.ReadLoad();
    if (outcome->withdrawn) {
      Withdraw(attempt);
    } else if (outcome->code == Outcome::kInterrupted) {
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
    ASSIGN_OR_RETURN(const std::optional<EdgeId> edge, Choose());
    if (!edge) break;
    if (graph_.IsPhony(*edge)) {
      plan_.Take(*edge);
      ASSIGN_OR_RETURN(const PlanChange change, plan_.Finish(*edge));
      Count(change);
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

Result<std::optional<EdgeId>> BuildLoop::Choose() {
  if (supervisor_) return supervisor_->Choose();
  return std::optional(plan_.ready().front());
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

  if (supervisor_) {
    const Result<> spawned = supervisor_->Start(edge, attempt.command, graph_.UsesConsole(edge));
    if (!spawned.ok()) {
      files_.Leave(attempt.files, /*code=*/1);
      return spawned.error();
    }
    timeline_->Started(edge, attempt.outputs.front());
  } else {
    pretended_.push_back(edge);
  }
  attempts_.emplace(edge, std::move(attempt));
  return {};
}

std::optional<Outcome> BuildLoop::Wait() {
  if (supervisor_) {
    const std::array wakers = {context_.cancellation.fd(), slots_.token_fd()};
    return supervisor_->Wait(std::span(wakers).first(wants_token_ ? 2 : 1));
  }
  const EdgeId edge = pretended_.front();
  pretended_.pop_front();
  return Outcome{.edge = edge};
}

void BuildLoop::Withdraw(const Attempt& attempt) {
  files_.Undo(attempt.files);
  plan_.PutBack(attempt.files.edge);
  progress_.Withdrawn();
}

Result<> BuildLoop::Finish(Attempt& attempt, Outcome& outcome) {
  const EdgeId edge = outcome.edge;
  const Seconds ended = Elapsed();
  if (outcome.cut_short) files_.Undo(attempt.files);
  if (const Result<> deps = files_.CollectDeps(attempt.files, outcome.output); !deps.ok()) {
    if (deps.error().fatal) return deps.error();
    if (outcome.code == 0) {
      outcome.code = 1;
      outcome.output += (outcome.output.empty() ? "" : "\n") + deps.error().message;
    }
  }

  const Seconds took = ended - attempt.started;
  progress_.Finished(LoggedDuration(edge), took);
  if (timeline_) timeline_->Finished(edge, outcome.code == 0, outcome.memory);
  context_.listener.OnJobFinished(Describe(edge, attempt),
                                  {outcome.code, outcome.output, took.count(), outcome.memory},
                                  progress_.Read(ended));

  if (outcome.code != 0) {
    if (!outcome.cut_short) files_.Leave(attempt.files, outcome.code);
    plan_.Fail(edge);
    ++failures_;
    last_failure_code_ = outcome.code;
    return {};
  }
  ASSIGN_OR_RETURN(const PlanChange change,
                   files_.Commit(attempt.files, RunToLog(attempt.started, ended, outcome.memory)));
  Count(change);
  return {};
}

void BuildLoop::Count(const PlanChange& change) {
  for (const EdgeId edge : change.added) progress_.Planned(LoggedDuration(edge));
  for (const EdgeId edge : change.dropped) progress_.Dropped(LoggedDuration(edge));
}

BuildResult BuildLoop::Interrupt(int signal) {
  Abort(signal);
  return {Status::kStopped, "interrupted by user", Outcome::kInterrupted, /*cancelled=*/true};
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

void BuildLoop::Abort(int signal) {
  if (!supervisor_) return;
  supervisor_->Abort(signal);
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
