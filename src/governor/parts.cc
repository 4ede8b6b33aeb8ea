// The parts of a divided job, from when they are found until they end: see division.h. A part did
// not ask to be admitted, and only its parent learns how it ended. What it goes through counts as
// evidence for the verdict on its job.
#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "governor/core.h"

namespace headroom {

void Core::Divide(Job& job, Division division) {
  job.attempt->division = division;
  commands_.push_back({.job = job.id, .kind = Command::Kind::kDivide, .division = division});
  has_divided_ = true;
}

void Core::AdoptParts(const Sample& sample) {
  const Tuning& tuning = now_.tuning;
  const bool is_first_look = std::exchange(has_divided_, false);
  if (sample.found.empty()) return;
  stirred_at_ = now_.now;
  // The newcomers have no past to tell their pace, so they share what all jobs have gained.
  Bytes gained;
  Bytes growth;
  for (const Usage& usage : sample.jobs) gained += usage.size;
  for (const Job* job : now_.running) {
    gained -= job->attempt->size;
    if (job->attempt->division) growth = std::max(growth, job->attempt->growth);
  }
  growth = std::max(growth, gained * (1s / std::max(now_.since_last, tuning.fastest_sample)));
  const auto count = static_cast<double>(sample.found.size());

  for (const FoundPart& found : sample.found) {
    Job& source = jobs_.at(found.source);
    Job& host = source.whole();
    const Usage& usage = sample.jobs[now_.running.size()];
    const bool is_compiler = IsCompiler(usage.processes.front());
    CommandTraits traits = is_compiler ? ReadCommand("cc -c") : CommandTraits();
    traits.kind = Concat("part ", found.program);
    Job& part = jobs_[found.id] = {.id = found.id,
                                   .spec = {.traits = traits, .runs_once = true},
                                   .kind = &kinds_[traits.kind],
                                   .state = source.state,
                                   .host = &host,
                                   .source = source.id};
    part.spec.name = part.names.emplace_back(
        host.spec.shows_parts ? found.program : Concat(host.spec.name, " (", found.program, ')'));
    part.attempt = std::make_unique<Attempt>();
    Attempt& run = *part.attempt;
    run.started = run.last_seen = now_.now;
    run.place = is_first_look ? source.attempt->place : now_.now;
    run.kernel_kills_at_start = room_.supply().kernel_kills;
    run.size = run.peak = usage.size;
    run.top_growth = std::min(growth * (1 / std::min(count, now_.cores)), tuning.sprint_per_core);
    run.growth = std::min(growth * (1 / count), run.top_growth);
    run.growing = true;
    if (!is_compiler) run.division = source.attempt->division;
    Attempt& parent = *source.attempt;
    parent.growth = parent.top_growth = {};
    // Until now its children counted as its own size, which they are not.
    if (source.host != nullptr) parent.peak = std::min(parent.peak, parent.largest_process);
    now_.running.push_back(&part);
    report_.Found(part);
  }
}

void Core::Describe(JobId id, JobSpec spec) {
  Job& part = jobs_.at(id);
  if (!part.attempt) return;
  part.kind->siblings.erase(id);
  part.kind = &kinds_[spec.traits.kind];
  spec.name = part.names.emplace_back(spec.name);
  spec.runs_once = true;
  spec.traits.venue = Venue::kOwnTree;
  part.spec = std::move(spec);
  if (part.spec.known && part.learned() == nullptr) part.at_least = {.peak = part.spec.known->peak};
  part.too_large = IsTooLarge(part);
  part.attempt->expected_until = {};
  EstimateRunning(now_, part);
  report_.Started(part);
}

// While others wait for memory, a new compiler waits behind them, before it has grown. Where
// nothing can be parked, it also waits if it may not fit.
bool Core::MustJoinLine(const Job& part) const {
  if (part.state != Job::State::kRunning || !part.spec.traits.is_toolchain()) return false;
  if (part.attempt->peak >= now_.tuning.small || now_.is_ending) return false;
  const auto waits = [](const Job* job) { return job->paused() && !StartsParts(*job); };
  return std::ranges::any_of(now_.running, waits) ||
         (!now_.moves_work && !IsPlentiful(now_, part, 0));
}

void Core::AddUpParts(const Sample& sample) {
  for (const Job* job : now_.running) job->attempt->parts = {};
  // Backwards, so that each comes before the one that it was split from.
  for (size_t i = now_.running.size(); i-- > 0;) {
    const Job& part = *now_.running[i];
    const Usage& usage = sample.jobs[i];
    if (part.host == nullptr || !usage.alive) continue;
    const Attempt& run = *part.attempt;
    const Bytes whole = run.is_parked() ? run.peak : usage.size + usage.moves.spilled;
    PartsNow& all = part.host->attempt->parts;
    ++all.count;
    all.working += run.working ? 1 : 0;
    all.large += whole >= now_.tuning.small && run.parts.large == 0 ? 1 : 0;
    all.whole += whole;
    const auto source = jobs_.find(part.source);
    if (source == jobs_.end() || !source->second.attempt || &source->second == part.host) continue;
    ++source->second.attempt->parts.count;
    source->second.attempt->parts.large += whole >= now_.tuning.small ? 1 : 0;
  }
}

// It may be waiting for a part that is paused, so it goes to the back of the line. If that happens
// each time it has been brought back, the two need each other too often to take turns.
void Core::NoteIdlePart(Job& part) {
  Attempt& run = *part.attempt;
  if (std::ranges::none_of(now_.running, &Job::paused)) return;
  run.place = now_.now;
  if (std::exchange(run.has_come_back, false) && !StartsParts(part)) {
    part.never_paused = ++run.fruitless_returns >= now_.tuning.returns_before_tied;
  }
}

void Core::ConcludeParts(const Job* host) {
  for (Job* part : std::vector(now_.running)) {
    if (part->host == nullptr) continue;
    if (host != nullptr ? part->host == host : !part->attempt->usage.alive) ConcludePart(*part);
  }
}

void Core::ConcludePart(Job& part) {
  Attempt& run = *part.attempt;
  Attempt& whole = *part.host->attempt;
  whole.largest_process = std::max(whole.largest_process, run.largest_process);
  whole.lost_process |= run.lost_process;
  whole.ran_compiler |= run.ran_compiler;
  whole.ran_nvcc |= run.ran_nvcc;
  whole.hosted_ninja |= run.hosted_ninja;
  // A compiler has no deadline, unless it was ended while it waited.
  if (!part.spec.traits.is_toolchain() || (part.paused() && !run.usage.alive)) {
    whole.longest_paused_part =
        std::max(whole.longest_paused_part, {run.paused_in_all, std::string(part.spec.name)});
  }

  Outcome outcome{.job = part.id};
  report_.Moved(part);
  if (run.lost_process) {
    if (run.verdict.stands()) run.verdict = {Blame::kMemory, "was killed (out of memory)"};
    if (!run.short_at && !run.spilled && !part.host->may_rerun()) {
      room_.LearnFromKill(run.started, run.peak, /*by_kernel=*/true);
    }
    report_.Learned(part, RecordOf(part, /*lower_bound=*/true));
    whole.killed_parts.push_back(ShortfallOf(part, StrangersAtDeath(part)));
  } else if (!run.usage.alive && !part.ending() && !part.paused() && !now_.is_ending) {
    if (run.spilled) ConcludeSpilled(part);
    ConcludeFinished(now_.now, part, outcome);
  }
  if (run.spilled && run.usage.alive && !part.ending()) report_.LeftBehind(part);
  report_.Ended(part, outcome.memory);

  auto& siblings = part.kind->siblings;
  while (siblings.size() > now_.tuning.parts_remembered) siblings.erase(siblings.begin());
  std::erase(now_.running, &part);
  part.state = Job::State::kDone;
  part.attempt.reset();
  commands_.push_back({part.id, Command::Kind::kForgetPart});
  ended_parts_.push_back(part.id);
  stirred_at_ = now_.now;
}

void Core::EndHeldParts(int signal) {
  for (Job* part : now_.running) {
    if (part->host == nullptr || !(part->paused() || part->attempt->spilled)) continue;
    if (!part->ending()) End(now_.now, *part, signal);
  }
}

}  // namespace headroom
