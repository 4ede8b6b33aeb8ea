#include "reports/timeline_recorder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "platform/cpus.h"
#include "platform/directory.h"
#include "platform/proc_fs.h"
#include "reports/account.h"

namespace headroom {
namespace {

constexpr Bytes kSmallestWorthKeeping = 16_MiB;  // Less than any compiler takes.
constexpr size_t kMostPauses = 32;               // Of one attempt. Later ones run together.
constexpr size_t kMostDetailBytes = 8 << 20;
// Writing can block for long when memory is so short that jobs have been paused.
constexpr Seconds kLongestPutOff = 10s;
// Of a job that outlasts a run. One that never ends must not keep the next from being young.
constexpr auto kLongestCarriedOver = 1h;

// Notes whether a job is in some state `now`. `was` is whether it was at the last call.
void Mark(std::vector<Span>& spans, bool& was, bool is, Seconds now) {
  if (is && !was && spans.size() < kMostPauses) spans.push_back({.start = now});
  if (is || was) spans.back().end = now;
  was = is;
}

}  // namespace

void TimelineRecorder::Started(uint32_t id, std::string_view output) {
  is_saved_ = false;
  running_[id] = {{.output = std::string(output), .start = Now(), .job = id}};
}

void TimelineRecorder::Learned(uint32_t id, const JobRecord& record) {
  const auto found = running_.find(id);
  if (found != running_.end()) found->second.attempt.details.record = record;
}

void TimelineRecorder::ForgetSizesSeen(uint32_t id) {
  const auto found = running_.find(id);
  if (found != running_.end()) found->second.attempt.peak = Bytes();
}

void TimelineRecorder::Finished(uint32_t id, bool succeeded, Bytes peak, Seconds waited) {
  const auto found = running_.find(id);
  if (found != running_.end()) found->second.attempt.waited = waited;
  End(id, succeeded ? Timeline::Ending::kDone : Timeline::Ending::kFailed, peak);
}

void TimelineRecorder::OnMemoryStatus(const MemoryStatus& status) {
  Timeline::Sample sample{.time = Now(),
                          .used = Bytes(status.used_bytes),
                          .budget = Bytes(status.budget_bytes),
                          .limit = Bytes(status.limit_bytes),
                          .waiting = status.waiting};
  for (const RunningJob& job : status.running) {
    if (job.paused) ++sample.paused;
    sample.parked += Bytes(job.parked_bytes);
    const auto found = running_.find(job.id);
    if (found == running_.end()) continue;
    auto& [attempt, was_paused, was_parked] = found->second;
    attempt.peak = job.hosts_build ? Bytes() : std::max(attempt.peak, Bytes(job.bytes));
    if (job.hosts_build) attempt.details.record = {};
    Mark(attempt.pauses, was_paused, job.paused, sample.time);
    Mark(attempt.parkings, was_parked, job.parked_bytes > 0, sample.time);
  }
  timeline_.Add(sample);
  Timeline::Heading& heading = timeline_.heading;
  heading.cores = static_cast<int>(std::ceil(status.cores));
  heading.drivers = std::max(heading.drivers, Bytes(status.driver_bytes));
  worth_keeping_ |= sample.used >= kSmallestWorthKeeping;
  if (!is_saved_ && sample.time >= next_save_ + (sample.paused > 0 ? kLongestPutOff : 0s)) {
    if (settings_.summary_so_far) FillHeading(settings_.summary_so_far());
    Save(/*last=*/false);
  }
  next_.OnMemoryStatus(status);
}

void TimelineRecorder::OnEvicted(const Setback& setback) {
  SetBack(setback, Timeline::Ending::kEvicted);
  next_.OnEvicted(setback);
}

void TimelineRecorder::OnRetried(const Setback& setback) {
  SetBack(setback, Timeline::Ending::kDied);
  next_.OnRetried(setback);
}

void TimelineRecorder::FillHeading(const MemorySummary& summary) {
  Timeline::Heading& heading = timeline_.heading;
  heading.limit_source = summary.limit.source;
  heading.limit = Bytes(summary.limit.bytes);
  heading.limit_is_machine = summary.limit.is_machine;
  if (summary.peak_bytes > before_.peak_bytes) heading.peak = Bytes(summary.peak_bytes);
  if (worth_keeping_) heading.drivers = std::max(heading.drivers, HeldByUsAndCallers());
  heading.mattered = summary.mattered;
  heading.parked = summary.parked - before_.parked;
  heading.shortfalls = summary.shortfalls;
  heading.shortfalls.resize(std::min(summary.shortfalls.size(), Timeline::kMaxShortfalls));
  worth_keeping_ |= !summary.shortfalls.empty();
  heading.moved = 1_MiB * std::ceil(Bytes(summary.moved_bytes - before_.moved_bytes) / 1_MiB);
  // A build may end before its first status.
  if (worth_keeping_ && heading.cores == 0) {
    heading.cores = static_cast<int>(std::ceil(UsableCpus()));
  }
}

MemorySummary TimelineRecorder::Close(const MemorySummary& summary) {
  FillHeading(summary);
  while (!running_.empty()) End(running_.begin()->first, Timeline::Ending::kUnfinished, Bytes());
  Save(/*last=*/true);
  return WithTotals(summary, AccountOf(timeline_));
}

void TimelineRecorder::TurnOver(const MemorySummary& summary) {
  FillHeading(summary);
  before_ = summary;
  auto carried = std::exchange(running_, {});
  Save(/*last=*/true);
  if (last_run_) RecentRuns::ForThisUser().Drop(*last_run_);
  last_run_ = settings_.origin;
  timeline_ = {};

  // The new run begins with the oldest of its jobs.
  Seconds start = Now();
  for (const auto& [id, job] : carried) start = std::min(start, job.attempt.start);
  const auto shift = std::chrono::floor<std::chrono::milliseconds>(
      std::max<Seconds>(start, Now() - kLongestCarriedOver));
  began_ += shift;
  settings_.origin.began_ms += std::max(shift, 1ms).count();  // That names its file.
  next_save_ = {};
  const auto moved = [shift](Seconds time) { return std::max<Seconds>(time - shift, 0s); };
  for (auto& [id, job] : carried) {
    job.attempt.start = moved(job.attempt.start);
    for (std::vector<Span>* spans : {&job.attempt.pauses, &job.attempt.parkings}) {
      for (Span& span : *spans) span = {moved(span.start), moved(span.end)};
    }
  }
  running_ = std::move(carried);
  is_saved_ = running_.empty();
}

void TimelineRecorder::SetBack(const Setback& setback, Timeline::Ending ending) {
  if (const auto found = running_.find(setback.id); found != running_.end()) {
    found->second.attempt.lost = AsStored(Seconds(setback.lost_seconds));
    found->second.attempt.blameless = !setback.surely_memory;
  }
  End(setback.id, ending, Bytes(setback.reached_bytes));
}

void TimelineRecorder::End(uint32_t id, Timeline::Ending ending, Bytes peak) {
  auto job = running_.extract(id);
  if (job.empty()) return;
  auto& [attempt, paused, parked] = job.mapped();
  attempt.end = Now();
  attempt.ending = ending;
  attempt.peak = AsStored(std::max(peak, attempt.peak));
  Mark(attempt.pauses, paused, /*is=*/false, attempt.end);
  Mark(attempt.parkings, parked, /*is=*/false, attempt.end);
  worth_keeping_ |= attempt.peak >= kSmallestWorthKeeping;
  timeline_.Add(std::move(attempt));
}

void TimelineRecorder::AddDetails() {
  std::vector<Timeline::Attempt>& attempts = timeline_.attempts;
  std::stable_sort(attempts.begin(), attempts.end(),
                   [](const auto& a, const auto& b) { return a.end < b.end; });
  std::unordered_map<uint32_t, uint32_t> position_of;
  size_t bytes = 0;
  for (uint32_t position = 0; position < attempts.size(); ++position) {
    Timeline::Attempt& attempt = attempts[position];
    if (attempt.is_setback()) continue;
    JobFacts facts = settings_.describe(attempt.job);
    if (attempt.details.record.peak > Bytes()) attempt.details.name = std::move(facts.name);
    bytes += facts.outline.size() + facts.after.size() * sizeof "after 12345";
    if (bytes > kMostDetailBytes) continue;
    attempt.details.outline = std::move(facts.outline);
    attempt.details.after.clear();
    for (const uint32_t id : facts.after) {
      const auto earlier = position_of.find(id);
      if (earlier != position_of.end()) attempt.details.after.push_back(earlier->second);
    }
    position_of[attempt.job] = position;
  }
}

void TimelineRecorder::Save(bool last) {
  const Seconds now = Now();
  std::vector<Timeline::Attempt> unfinished;
  for (const auto& [id, job] : running_) {
    unfinished.push_back(job.attempt);
    unfinished.back().end = now;
    unfinished.back().ending = Timeline::Ending::kUnfinished;
  }
  if (unfinished.empty() && timeline_.attempts.empty()) return;
  timeline_.heading.cores = std::max(timeline_.heading.cores, 1);

  std::string text;
  if (!settings_.path.empty()) {
    text = timeline_.Format(unfinished);
    // Renaming over or truncating a file makes ext4 write it out at once, which would double the
    // time of a small build. A report is not worth that, nor worth failing a build for.
    const Result<Fd> file = OpenAt(settings_.directory, settings_.path, OpenFor::kReplacing);
    if (file.ok()) static_cast<void>(WriteAll(file->get(), text));
  }
  if (worth_keeping_ && (last || settings_.summary_so_far)) {
    AddDetails();
    text.clear();
  }
  if (worth_keeping_ && text.empty()) text = timeline_.Format(unfinished);
  if (worth_keeping_) RecentRuns::ForThisUser().Keep(settings_.origin, text);
  if (!worth_keeping_ && last) RecentRuns::ForThisUser().Scrub();

  is_saved_ = running_.empty();
  constexpr double kSecondsPerAttempt = 0.002;  // Keeps saving far below 1% of a core.
  next_save_ =
      now + 2s + Seconds(kSecondsPerAttempt * static_cast<double>(timeline_.attempts.size()));
}

}  // namespace headroom
