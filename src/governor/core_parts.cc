// The parts of a divided job, from when they are found until they end: see FoundPart. A part did
// not ask to be admitted, and only its parent learns how it ended. What it goes through counts as
// evidence for the verdict on its job.
#include <algorithm>

#include "base/text.h"
#include "governor/core.h"
#include "governor/lessons.h"
#include "governor/line.h"

namespace headroom {
namespace {

// Of each kind. Parts come without end under a guard, and only the latest are near enough to tell.
constexpr size_t kPartsKeptAsSiblings = 64;

}  // namespace

void Core::Divide(Job& job, Bytes part_size) {
  job.attempt->part_size = part_size;
  const bool is_compiler = job.spec.traits.is_toolchain() && part_size >= Usage::kLarge;
  orders_.push_back({job.id, is_compiler ? Action::kDivideCompiler : Action::kDivide, part_size});
  has_divided_ = true;
}

void Core::AdoptParts(const Sample& sample) {
  const Tuning& tuning = now_.tuning;
  const bool is_first_look = std::exchange(has_divided_, false);
  if (sample.found.empty()) return;
  stirred_at_ = now_.time;
  // The newcomers have no past to tell their pace, so they share what all jobs have gained.
  Bytes gained;
  Bytes growth;
  for (const Usage& usage : sample.jobs) gained += usage.size;
  for (const Job* job : now_.running) {
    gained -= job->size();
    if (job->is_divided()) growth = std::max(growth, job->seen().growth * now_.speed);
  }
  growth = std::max(growth, gained * (1s / std::max(now_.since_last, tuning.fastest_sample)));
  const double sharers = std::min(static_cast<double>(sample.found.size()), now_.cores);
  growth = std::clamp(growth * (1 / sharers), tuning.trifle, tuning.sprint_per_core);

  for (const FoundPart& found : sample.found) {
    Job& source = jobs_.at(found.source);
    const Job& host = source.whole();
    const Usage& usage = sample.jobs[now_.running.size()];
    CommandTraits traits = found.is_compiler ? ReadCommand("cc -c") : CommandTraits();
    traits.kind = Concat("part ", found.program);
    const std::string& name = part_names_[found.id] =
        host.spec.shows_parts ? found.program : Concat(host.spec.name, " (", found.program, ')');
    Job& part = jobs_[found.id] = {
        .id = found.id,
        .spec = {.name = name, .traits = traits, .handling = Handling::kPause},
        .kind = &kinds_[traits.kind],
        .state = source.state,
        .attempt = std::make_unique<Attempt>(Attempt{
            .started = now_.time,
            .place = is_first_look ? source.attempt->place : now_.time,
            .part_size = found.is_compiler ? Bytes() : source.attempt->part_size,
            .meter = Meter({.usage = {.size = usage.size}, .peak = usage.size, .growth = growth}),
            .witness = Witness({.kernel_kills_at_start = room_.supply().kernel_kills})}),
        .host = &host,
        .source = source.id};
    // Until now its children counted as a part's own size, which they are not.
    source.attempt->meter.Split(&source == &host ? Bytes::Unlimited()
                                                 : source.clues().largest_process);
    now_.running.push_back(&part);
    notices_.Found(part);
  }
}

void Core::Describe(JobId id, JobSpec spec) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  Job& part = found->second;
  part.kind->Forget(id);
  part.kind = &kinds_[spec.traits.kind];
  spec.name = part_names_[id] = spec.name;
  spec.handling = Handling::kPause;
  spec.traits.venue = Venue::kOwnTree;
  part.spec = std::move(spec);
  if (part.spec.known && part.learned() == nullptr) {
    part.plan.at_least = {.peak = part.spec.known->peak};
  }
  part.plan.too_large = IsTooLarge(part);
  part.estimate = {};
  EstimateRunning(now_, part);
  notices_.Started(part);
}

// While others wait for memory, a new compiler waits behind them, before it has grown. Where
// nothing can be parked, it also waits if it may not fit.
bool Core::MustJoinLine(const Job& part) const {
  if (part.state != Job::State::kRunning || !part.spec.traits.is_toolchain()) return false;
  if (part.seen().peak >= Usage::kLarge || now_.is_ending) return false;
  const auto waits = [](const Job* job) { return job->paused() && !StartsParts(*job); };
  return std::ranges::any_of(now_.running, waits) ||
         (!now_.moves_work && FreeAtWorst(now_) < Bytes());
}

void Core::AddUpParts(const Sample& sample) {
  for (const Job* job : now_.running) job->attempt->parts = {};
  // Backwards, so that each comes before the one that it was split from.
  for (size_t i = now_.running.size(); i-- > 0;) {
    const Job& part = *now_.running[i];
    const Usage& usage = sample.jobs[i];
    if (part.host == nullptr || !usage.alive) continue;
    const Bytes size = part.is_parked() ? part.seen().peak : usage.size + usage.moves.spilled;
    Parts& all = part.host->attempt->parts;
    ++all.count;
    all.working += part.seen().working ? 1 : 0;
    all.large += size >= Usage::kLarge && part.attempt->parts.large == 0 ? 1 : 0;
    all.size += size;
    const auto source = jobs_.find(part.source);
    if (source == jobs_.end() || &source->second == part.host) continue;
    Attempt& parent = *source->second.attempt;
    ++parent.parts.count;
    parent.parts.large += size >= Usage::kLarge ? 1 : 0;
    // An installer whose backend runs a ninja drives that build, and is no job of it.
    parent.witness.TakeOver({.hosted_ninja = usage.hosts_ninja || part.clues().hosted_ninja});
  }
}

// It may be waiting for a part that is paused, so it goes to the back of the line. If that happens
// each time it has been brought back, the two need each other too often to take turns, and both
// run, spilled if need be.
void Core::NoteIdlePart(Job& part) {
  Attempt& run = *part.attempt;
  if (std::ranges::none_of(now_.running, &Job::paused)) return;
  run.place = now_.time;
  if (run.moves.TakeReturn() && !StartsParts(part)) {
    part.plan.never_paused = ++run.turns_given_up > 1;
  }
}

void Core::ConcludeParts(const Job* host) {
  for (const Job* part : std::vector(now_.running)) {
    if (part->host == nullptr) continue;
    if (host != nullptr ? part->host == host : !part->seen().usage.alive) ConcludePart(Edit(part));
  }
}

void Core::ConcludePart(Job& part) {
  Attempt& run = *part.attempt;
  const Reading& seen = part.seen();
  const Clues& clues = part.clues();
  PastParts& past = past_parts_[part.host->id];
  Edit(part.host).attempt->witness.TakeOver(clues);
  const bool ended_waiting = part.paused() && seen.has_stopped && !seen.usage.alive;
  // A compiler has no deadline, unless it was ended while it waited.
  if (!part.spec.traits.is_toolchain() || ended_waiting) {
    past.longest_paused =
        std::max(past.longest_paused, {seen.paused_for, std::string(part.spec.name)});
  }

  Outcome outcome{.job = part.id};
  const bool has_finished = !clues.lost_process && !seen.usage.alive && !ended_waiting &&
                            !part.ending() && !now_.is_ending;
  notices_.Moved(part, has_finished);
  if (has_finished) ConcludeFinished(part, outcome);
  if (clues.lost_process) {
    if (run.verdict.stands()) run.verdict = {Blame::kMemory, "was killed (out of memory)"};
    if (!clues.since_short && !run.moves.has_spilled() && !part.host->may_rerun()) {
      room_.LearnFromKill(run.started, seen.peak, /*by_kernel=*/true);
    }
    notices_.Learned(part, LowerBoundOf(now_, part));
    Shortfall shortfall = ShortfallOf(part, StrangersAtDeath(part));
    if (past.killed.size() < kMostNamedJobs) past.killed.push_back(std::move(shortfall));
  }
  if (run.moves.has_spilled() && seen.usage.alive && !part.ending()) notices_.LeftBehind(part);
  notices_.Ended(part, outcome.record);

  const JobId id = part.id;
  part.kind->KeepLatest(kPartsKeptAsSiblings);
  orders_.push_back({id, Action::kForgetPart});
  stirred_at_ = now_.time;
  std::erase(now_.running, &part);
  jobs_.erase(id);
  part_names_.erase(id);
}

void Core::EndHeldParts() {
  for (const Job* part : now_.running) {
    const bool is_held = part->paused() || part->attempt->moves.has_spilled();
    if (part->host != nullptr && is_held && !part->ending()) {
      End(now_.time, Edit(part), Action::kPassOn);
    }
  }
}

}  // namespace headroom
