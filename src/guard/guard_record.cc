#include "guard/guard_record.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "platform/directory.h"
#include "platform/program.h"
#include "reports/account.h"
#include "sizes/profile.h"
#include "toolchain/outline.h"
#include "toolchain/shell_words.h"

namespace headroom {
namespace {

constexpr size_t kJobsInRunOfService = 5000;
constexpr Seconds kLongestRun = 7 * 24h;  // A timeline cannot count past 49 days.

RunOrigin OriginFor(std::string_view program) {
  const Result<std::string> folder = WorkingDirectory();
  RunOrigin origin = RunOrigin::OfThisProcess(folder.ok() ? *folder : "");
  if (origin.build.empty()) origin.build = Concat(RandomName(), ':', program);
  return origin;
}

}  // namespace

GuardRecord::GuardRecord(std::string_view program, MemoryListener& listener,
                         std::function<MemorySummary()> summary_so_far)
    : is_outermost_(std::getenv(kBuildVariable) == nullptr),
      is_of_service_(summary_so_far != nullptr),
      origin_(OriginFor(program)),
      timeline_({.origin = origin_,
                 .describe = [this](uint32_t id) { return facts_[id]; },
                 .summary_so_far = std::move(summary_so_far)},
                listener) {}

std::string GuardRecord::Variable() const { return Concat(kBuildVariable, '=', origin_.build); }

void GuardRecord::Started(JobId job, const NamedPart& part) {
  const JobIdentity identity = part.identity();
  timeline_.Started(Index(job), identity.output);
  if (part.traits.is_toolchain() && !part.input.empty()) timeline_.KeepHoweverSmall();
  if (facts_.size() >= Timeline::kMaxAttempts) return;
  // The tool's graph is not ours to see. A job is taken to wait for those whose files it names.
  JobFacts facts{part.is_anonymous ? "" : Profile::NameOf(identity), OutlineOf(part.traits)};
  for (const std::string_view word : Split(identity.command, " '=")) {
    const auto maker = makers_.find(std::string(FileName(word)));
    if (maker != makers_.end()) facts.after.push_back(maker->second);
  }
  makers_[std::string(FileName(identity.output))] = Index(job);
  facts_[Index(job)] = std::move(facts);
}

bool GuardRecord::IsFull() const {
  return timeline_.Now() > kLongestRun ||
         (is_of_service_ && timeline_.attempts() >= kJobsInRunOfService);
}

void GuardRecord::TurnOver(const MemorySummary& own) {
  timeline_.TurnOver(own);
  std::erase_if(facts_, [this](const auto& job) { return !timeline_.IsRunning(job.first); });
  makers_.clear();
}

MemorySummary GuardRecord::Close(const MemorySummary& own) {
  MemorySummary summary = timeline_.Close(own);
  if (!is_outermost_) {
    summary.mattered = false;
    return summary;
  }
  std::vector<KeptRun> runs = RecentRuns::ForThisUser().Since(origin_.began_ms);
  std::erase_if(runs, [this](const KeptRun& run) { return run.origin.build != origin_.build; });
  summary.mattered |=
      std::ranges::any_of(runs, [](const KeptRun& run) { return run.timeline.heading.mattered; });
  for (const RecentBuild& whole : BuildsOf(std::move(runs))) {
    summary = WithTotals(summary, AccountOf(whole.timeline));
  }
  return summary;
}

}  // namespace headroom
