// Keeps track of the orders to park and to spill that relief.cc gives, and of what comes of them.
// Nothing is stored for either but the job's size, which counts what is on disk.
#include <algorithm>
#include <cmath>
#include <csignal>

#include "governor/core.h"

namespace headroom {

bool Core::IsTooLarge(const Job& job) const {
  if (!job.CanMove(now_) || !job.spec.known) return false;
  // One that has finished at its size has shown that it can do with less than the reserve.
  const Bytes reserve = job.learned() != nullptr ? Bytes() : now_.room.reserve;
  return WithThreads(now_.tuning, *job.spec.known, 1).peak >
         std::max(now_.room.ceiling - reserve, Bytes());
}

void Core::Order(Job& job, Move move, Bytes amount) {
  Attempt& run = *job.attempt;
  run.move = move;
  run.moved_before = run.usage.moves.moved;
  run.to_move = amount;
  moves_.push_back({job.id, move, amount});
}

void Core::FollowMoves(Job& job) {
  Attempt& run = *job.attempt;
  const MoveProgress& moves = run.usage.moves;
  if (moves.has_killed && !job.ending() && !run.ended_by_us) BlameDisk(now_.now, job, moves);
  run.was_parked |= moves.parked > Bytes();
  if (moves.spilled > Bytes() && !std::exchange(run.spilled, true)) {
    job.alone = true;
    report_.Spilling(job, room_.Limit());
  }
  if (moves.busy || !run.move || std::exchange(run.move, std::nullopt) == Move::kBringBack) return;

  const bool is_fruitless = moves.moved == run.moved_before;
  run.fruitless_moves = is_fruitless ? run.fruitless_moves + 1 : 0;
  if (is_fruitless) {
    const int doublings = std::min(run.fruitless_moves - 1, now_.tuning.tries_to_move * 2);
    run.next_move_at = now_.now + now_.tuning.between_tries_to_move * std::exp2(doublings);
  }
  // One process of a job may be out of reach, and the others not.
  if (!is_fruitless || !moves.trouble.empty()) now_.moves_work = !is_fruitless;
  if (is_fruitless && !moves.trouble.empty()) job.move_trouble = moves.trouble;
}

// A process of the job was killed, since it could not go on without what was on disk. However the
// rest of the job takes that, the attempt must not pass.
void Core::BlameDisk(Seconds now, Job& job, const MoveProgress& moves) {
  job.move_trouble = moves.trouble;
  job.attempt->ended_by_us = true;
  job.attempt->verdict = job.attempt->spilled || !job.may_rerun()
                             ? Verdict{Blame::kMemory, "could not go on"}
                             : Verdict{Blame::kEviction, "could not be brought back from disk"};
  if (job.may_rerun()) End(now, job, SIGTERM);
  if (job.host == nullptr) return;
  job.attempt->lost_process = true;
  if (job.host->may_rerun()) BlameDisk(now, *job.host, moves);
}

void Core::ConcludeSpilled(Job& job) {
  const Attempt& run = *job.attempt;
  const Room& room = now_.room;
  const Bytes held = run.peak * now_.tuning.learned_allowance + room.strangers;
  report_.Spilled(job, held + ReserveUnder(now_.tuning, held, room.group_kill));
}

}  // namespace headroom
