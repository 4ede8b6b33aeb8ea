// The course of a whole build: load the manifest, bring it up to date, then build the targets.
#include <utility>

#include "base/path.h"
#include "base/text.h"
#include "engine/headroom.h"
#include "ninja/build/build_loop.h"
#include "ninja/plan/targets.h"

namespace headroom {
namespace {

constexpr int kMaxRegenerations = 100;

// One reading of the manifest, and the rounds of commands that are run from it.
class Project {
 public:
  Project(const BuildOptions& options, BuildListener& listener, const Cancellation& cancellation,
          Suspension& suspension)
      : context_{options, listener, cancellation, suspension, std::chrono::steady_clock::now()} {}

  Result<> Load(const Directory& directory, PhaseTimes* times) {
    const BuildOptions& options = context_.options;
    std::vector<std::string> warnings;
    auto workspace = Workspace::Load(directory,
                                     {.manifest = options.manifest,
                                      .phony_cycle_is_error = options.phony_cycle_is_error,
                                      .dry_run = options.dry_run,
                                      .times = times},
                                     warnings);
    for (const std::string& warning : warnings) {
      context_.listener.OnMessage(BuildListener::Severity::kWarning, warning);
    }
    ASSIGN_OR_RETURN(workspace_, std::move(workspace));
    return {};
  }

  // Builds the manifest if it is a target. The status is kBuilt only if it must be read again.
  BuildResult Regenerate() {
    const std::string& manifest = context_.options.manifest;
    const NodeId node = workspace_->graph().Find(CanonicalPath(manifest));
    if (node == kNone<NodeId>) return {};

    Plan plan(*workspace_, context_.options.explain);
    BuildResult result = RunRound(plan, std::span(&node, 1), std::nullopt, /*regenerating=*/true);
    if (result.status == BuildResult::Status::kFatal) return result;
    if (result.exit_code != 0) {
      return {BuildResult::Status::kError, Concat("rebuilding '", manifest, "': ", result.message),
              /*exit_code=*/1, result.cancelled};
    }
    return plan.IsDirty(node) ? result : BuildResult();
  }

  BuildResult Build(const std::vector<std::string>& names) {
    const Result<std::vector<NodeId>> targets = FindTargets(*workspace_, names);
    if (!targets.ok()) return ErrorResult(targets.error());
    Plan plan(*workspace_, context_.options.explain);
    return RunRound(plan, *targets, JoinJobserver(context_.options, context_.listener),
                    /*regenerating=*/false);
  }

  BuildStatistics Statistics(const PhaseTimes& times) const {
    const GraphTables& tables = workspace_->graph().tables();
    BuildStatistics statistics{.paths = tables.nodes.size(),
                               .path_slots = tables.nodes_by_path.slots().size()};
    for (const PhaseTimes::Phase& phase : times.phases) {
      statistics.phases.push_back({phase.name, phase.count, phase.total.count()});
    }
    return statistics;
  }

 private:
  BuildResult RunRound(Plan& plan, std::span<const NodeId> targets,
                       std::optional<Jobserver> jobserver, bool regenerating) {
    EdgeFiles files(*workspace_, plan, context_.options, context_.listener);
    if (const Result<> scan = plan.Scan(targets); !scan.ok()) return ErrorResult(scan.error());
    if (!plan.HasWork()) return {};
    const PhaseTimer timer(workspace_->options().times, "run commands");
    return BuildLoop(context_, *workspace_, plan, files, std::move(jobserver)).Run(regenerating);
  }

  BuildContext context_;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace

struct Builder::State {
  BuildOptions options;
  BuildListener& listener;
  Cancellation cancellation;
  Suspension suspension;
};

Builder::Builder(BuildOptions options, BuildListener& listener)
    : state_(new State{std::move(options), listener}) {}

Builder::~Builder() = default;

void Builder::Cancel(int signal) noexcept { state_->cancellation.Request(signal); }

void Builder::Suspend() noexcept { state_->suspension.Request(); }

BuildResult Builder::Build(const std::vector<std::string>& targets) {
  const BuildOptions& options = state_->options;
  const Result<Directory> directory = Directory::Open(options.directory);
  if (!directory.ok()) {
    return ErrorResult({Concat("opening '", options.directory, "': ", directory.error().message)});
  }

  PhaseTimes times;
  for (int regenerations = 0; regenerations < kMaxRegenerations; ++regenerations) {
    Project project(options, state_->listener, state_->cancellation, state_->suspension);
    const Result<> loaded = project.Load(*directory, options.statistics ? &times : nullptr);
    if (!loaded.ok()) return ErrorResult(loaded.error());

    BuildResult result = project.Regenerate();
    // A dry run cannot know what the new manifest would say.
    if (result.status == BuildResult::Status::kBuilt && !options.dry_run) continue;
    if (result.status != BuildResult::Status::kUpToDate) return result;

    result = project.Build(targets);
    if (options.statistics) state_->listener.OnStatistics(project.Statistics(times));
    return result;
  }
  return ErrorResult({Concat("manifest '", options.manifest, "' still dirty after ",
                             kMaxRegenerations, " tries, perhaps system time is not set")});
}

}  // namespace headroom
