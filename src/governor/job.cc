#include "governor/job.h"

#include <algorithm>
#include <cmath>

#include "governor/estimates.h"

namespace headroom {
namespace {

// The weight of a new sample in an average that forgets over `memory`.
double Freshness(Seconds elapsed, Seconds memory) { return 1 - std::exp(-(elapsed / memory)); }

void NoteEvidence(const Situation& now, Job& job, Seconds elapsed) {
  Attempt& run = *job.attempt;
  run.last_seen = now.now;
  if (now.room.is_short()) run.short_at = now.now;
  if (now.room.is_low) run.low_at = now.now;
  const double kept = 1 - Freshness(elapsed, now.tuning.shortage_echo);
  run.beside_strangers = std::max(now.room.strangers, run.beside_strangers * kept);
  run.had_company |= now.others.working > 0;
  run.hosted_ninja |= run.usage.hosts_ninja;
  const std::vector<const ProcessUsage*> workers = job.Workers(now.tuning);
  run.most_at_once = std::max(run.most_at_once, static_cast<int>(workers.size()) + run.parts.large);
  for (const ProcessUsage& process : run.usage.processes) {
    run.largest_process = std::max(run.largest_process, process.size);
    run.ran_compiler =
        run.ran_compiler || job.restartable() || RoleOfProgram(process.name) != Role::kOther;
    run.ran_nvcc |= process.name == "nvcc";
  }
}

// Edges never wait for each other, but the parts of one job may. Such a part keeps its turn only
// for about as long as it would take to give the memory to another.
Seconds IdleAfter(const Tuning& tuning, const Job& job) {
  if (job.host == nullptr || job.spec.traits.is_toolchain()) return tuning.idle_after;
  return std::min<Seconds>(tuning.part_idle_after + 1s * (job.attempt->size / tuning.usual_swap),
                           tuning.idle_after);
}

}  // namespace

void Job::Update(const Situation& now, const Usage& usage, double speed) {
  const Tuning& tuning = now.tuning;
  Attempt& run = *attempt;
  const Seconds elapsed = std::min(now.since_last, now.now - run.started);
  const Seconds cpu = usage.cpu - run.usage.cpu;
  const Seconds user_cpu = usage.user_cpu - run.usage.user_cpu;
  const Bytes gained = usage.size - run.size;
  run.usage = usage;
  run.size = usage.size;
  run.served = spec.traits.venue != Venue::kOwnTree && run.peak < tuning.largest_client &&
               !usage.has_outsiders && (run.served || spec.traits.venue == Venue::kRemote);
  // While pages are on their way, they may be counted on both sides.
  const Bytes whole = run.is_parked() ? run.peak : run.size + usage.moves.spilled + run.parts.whole;
  const bool rose = whole > run.peak + std::min(run.peak / 1024, 256_KiB);
  run.peak = usage.hosts_ninja ? Bytes() : std::max(run.peak, whole);
  if (!usage.alive) {
    run.working = run.growing = false;
    run.growth = run.top_growth = Bytes();
    run.busy = 0;
    return;
  }
  NoteEvidence(now, *this, elapsed);
  if (paused()) run.paused_for += elapsed;
  if (paused()) run.paused_in_all += elapsed;
  if (paused() || elapsed <= 0s) return;

  // Growth is believed at once and forgotten slowly, since a surprise costs more than caution.
  const Bytes rate =
      std::min(std::max(gained, Bytes()) * (1s / std::max(elapsed, 2 * tuning.fastest_sample)),
               tuning.sprint_per_core * (2 * std::max(usage.runnable, 1)));
  const auto follow = [&](Bytes before, Bytes seen) {
    return std::max(seen, before + (seen - before) * Freshness(elapsed, tuning.growth_memory));
  };
  run.growth = follow(run.growth, rate);
  run.top_growth = follow(run.top_growth, rate * (1 / speed));
  run.growing = run.growth > tuning.slowest_growth;
  // A cold compiler will want its core in a moment, and lending it is safe only if sizes are known.
  const bool unseen = usage.in_io > 0 && estimate.basis == Basis::kFirstGuess;
  const int runnable = std::max(usage.runnable, unseen ? 1 : 0);
  const Seconds memory = std::clamp(run.work / 4, 2 * tuning.fastest_sample, tuning.busy_memory);
  run.busy += (runnable - run.busy) * Freshness(elapsed, memory);

  run.work += elapsed * speed;
  run.byte_seconds += static_cast<double>(whole.count()) * (elapsed * speed).count();
  run.tracer.Add(run.work, whole);
  run.still_for = rose ? 0s : run.still_for + elapsed;
  // A loop that polls for a file computes now and then, so effort only winds the clock back.
  const Seconds effort = usage.in_io > 0 || runnable > 0 ? 4 * elapsed : 10 * cpu;
  const Seconds idle_after = IdleAfter(tuning, *this);
  run.idle_for = rose || run.parts.working > 0
                     ? 0s
                     : std::clamp<Seconds>(run.idle_for + elapsed - effort, 0s, 2 * idle_after);
  run.working = !usage.hosts_ninja && run.idle_for < idle_after;
  if (run.division && host == nullptr) {
    run.working = run.parts.working > 0 || (run.working && run.busy > tuning.waiting_core_share);
  }
  const double stuck_below = now.room.stuck_below;
  Seconds wasted = stuck_below > 0 ? elapsed - user_cpu / stuck_below : -elapsed;
  if (run.spilled) wasted = (usage.in_io > 0 ? elapsed : 0s) - user_cpu / tuning.spill_core_share;
  run.stuck_for = std::max<Seconds>(run.stuck_for + wasted, 0s);
}

Bytes Attempt::YetToPark() const {
  if (move != Move::kPark) return {};
  return std::max(to_move - (usage.moves.moved - moved_before), 1_KiB);
}

bool Job::CanMove(const Situation& now) const {
  return now.room.may_move && move_trouble.empty() && spec.traits.venue != Venue::kRemote;
}

JobRecord Job::Seen() const {
  const double area = static_cast<double>(attempt->peak.count()) * attempt->work.count();
  return {.peak = attempt->peak,
          .duration = attempt->work,
          .mean_share = area > 0 ? std::min(attempt->byte_seconds / area, 1.0) : 0,
          .threads = threads};
}

Bytes Job::YetToGrow() const {
  if (attempt->parts.count > 0 || (attempt->division && host == nullptr)) return {};  // They do.
  const Usage& usage = attempt->usage;
  const bool expected_to =
      estimate.basis == Basis::kDeclared ? usage.alive && !usage.hosts_ninja : attempt->working;
  return expected_to && !ending()
             ? std::max(estimate.peak * estimate.share_ahead - attempt->size - usage.moves.spilled,
                        Bytes())
             : Bytes();
}

bool Job::IsSetAside(const Tuning& tuning) const {
  return attempt->is_parked() ||
         (host != nullptr && paused() && attempt->peak < tuning.small && attempt->parts.count == 0);
}

bool Job::CanSignal() const {
  return !spec.pinned && !ending() && attempt->usage.alive && !attempt->served;
}

// Ending a server's client would free nothing, and a ninja inside makes room by itself.
bool Job::CanEnd() const {
  const Usage& usage = attempt->usage;
  return CanSignal() && !spec.runs_once && !usage.hosts_ninja && !usage.has_outsiders;
}

bool Job::CanEvict() const {
  return CanEnd() && !alone && !spec.never_evicted && spec.traits.role != Role::kNestedBuild;
}

std::vector<const ProcessUsage*> Job::Workers(const Tuning& tuning) const {
  const std::vector<ProcessUsage>& processes = attempt->usage.processes;
  std::vector<const ProcessUsage*> workers;
  std::vector<int> ancestors;
  for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
    const bool waits = std::count(ancestors.begin(), ancestors.end(), process->pid) > 0;
    if (!waits && process->size < tuning.small) continue;
    ancestors.push_back(process->parent);
    if (!waits) workers.push_back(&*process);
  }
  std::sort(workers.begin(), workers.end(), [](auto* a, auto* b) { return a->size > b->size; });
  return workers;
}

}  // namespace headroom
