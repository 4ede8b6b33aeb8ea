// The ladder's last step: a compiler that is too large by itself runs alone, with part of its heap
// in a file. Nothing is stored for it but the job's size. A build spills the job if that is more
// than the memory holds today, so it neither dies twice for one lesson nor spills once there is
// room.
#include <algorithm>

#include "base/text.h"
#include "governor/core.h"

namespace headroom {
namespace {

Bytes KnownSize(const Tuning& tuning, const Job& job) {
  return job.spec.known ? WithThreads(tuning, *job.spec.known, 1).peak : Bytes();
}

}  // namespace

bool Core::ShouldSpill(const Job& job) const {
  if (!job.CanSpill(now_)) return false;
  // One that has finished at its size has shown that it can do with less than the reserve.
  const Bytes reserve = job.learned() != nullptr ? Bytes() : now_.room.reserve;
  return job.spills || KnownSize(now_.tuning, job) > std::max(now_.room.ceiling - reserve, Bytes());
}

std::optional<SpillOrder> Core::PlanSpill(JobId id) const {
  const Job& chosen = job(id);
  if (!ShouldSpill(chosen)) return std::nullopt;
  return SpillOrder{.size = std::max(KnownSize(now_.tuning, chosen), chosen.at_least.peak),
                    .kept = (now_.room.ceiling - now_.room.reserve) * now_.tuning.kept_share,
                    .memory = now_.room.ceiling};
}

void Core::NoteSpill(JobId id, const SpillOrder& order, const Result<std::string>& folder) {
  Job& job = jobs_.at(id);
  job.spills = folder.ok();
  if (!folder.ok()) {
    job.spill_trouble = Concat("it could not be spilled to disk: ", folder.error().message);
    return;
  }
  binds_ = job.alone = true;
  report_.Spilling(job, order.size, room_.Limit(), *folder);
}

void Core::JudgeSpilled(Job& job, const Exit& exit) {
  Attempt& run = *job.attempt;
  if (!exit.spill_trouble.empty() && run.verdict.blame != Blame::kJob) {
    run.verdict = {Blame::kMemory, "could not go on"};
    job.spill_trouble = exit.spill_trouble;
  }
}

void Core::ConcludeSpilled(Job& job, bool succeeded) {
  Attempt& run = *job.attempt;
  const Room& room = now_.room;
  if (succeeded) {
    if (run.most_on_disk == Bytes()) return;  // Its source has shrunk, or a cache had the result.
    // A size just under the ceiling was too much all the same, and must be remembered as that.
    if (run.peak > (room.ceiling - room.reserve) * now_.tuning.filled_share) {
      run.peak = std::max(run.peak, room.ceiling * now_.tuning.learned_allowance);
    }
    const Bytes held = run.peak * now_.tuning.learned_allowance + room.strangers;
    report_.Spilled(job, held + ReserveUnder(now_.tuning, held, room.group_kill));
  } else if (run.verdict.is_memory() && job.spill_trouble.empty() &&
             run.most_on_disk < now_.tuning.smallest_victim) {
    job.spill_trouble = "none of it could be spilled to disk, as when it is linked statically";
  }
}

}  // namespace headroom
