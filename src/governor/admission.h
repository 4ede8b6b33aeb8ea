// Decides which waiting job starts next.
#pragma once

#include <cstdint>
#include <span>

#include "governor/queue.h"

namespace headroom {

// Why nothing starts.
enum class Hold : uint8_t {
  kNone,
  kMemory,
  kCores,   // Memory may be short, and another job would only wait for a core.
  kPool,    // Every waiting job is in a pool that is full.
  kAlone,   // A job runs alone, or is about to.
  kOthers,  // Another instance has the next turn.
};

// What would be free even if every running job turned out as large as it might.
Bytes FreeAtWorst(const Snapshot& now);
// Whether what killed the job is still in its way.
bool StrangersAreInTheWay(const Snapshot& now, const Job& job);

class Admission {
 public:
  explicit Admission(const Snapshot& now) : now_(now) {}

  void Offer(Job& job) { queue_.Add(now_, job); }
  // The most urgent job, if memory is so plentiful that nothing need be weighed. With room for only
  // one job at a time, order gains nothing, and `clients_first` is taken for the most urgent.
  const Job* ChooseFreely(Job& clients_first);
  // Otherwise ask this, after a fresh sample. If it gives none, hold() says why.
  const Job* Choose(Job& clients_first);
  void Started(const Job& job);
  // The client's own limits allow no start, or it has nothing to offer.
  void StopWaiting();
  // A job that ran between these times could not fork.
  void HalveWidth(Seconds started, Seconds ended);
  void Reconsider() { hold_until_ = now_.time; }

  Hold hold() const { return hold_; }
  const Job* chosen() const { return chosen_; }  // The one that is held, or about to start.
  size_t waiting() const { return queue_.size(); }
  // Whether a job is held, and enough may have changed to ask again.
  bool MayAdmitNow() const;
  // Whether only another instance, by ending a job or taking its turn, can let ours start.
  bool WaitsForOthers() const;
  void AddTo(Claim& claim) const;

 private:
  struct Choice {
    Hold hold;
    Job* job;
  };

  std::vector<Job*> Candidates(Job& clients_first);
  Choice Weigh(std::vector<Job*> candidates);
  Choice Fit(std::span<Job* const> candidates);
  bool IsPlentifulFor(const Job& job) const;
  bool OthersGoFirst() const;
  bool CoresAreBusy() const;
  bool MustKeepClear() const;
  bool ShouldOutwait(const Job& job) const;
  bool CanWait(const Job& job) const;
  bool WouldKeepStep(const Job& job) const;
  Bytes KeptForOthers() const { return OthersGoFirst() ? now_.others.waiting_size : Bytes(); }

  const Snapshot& now_;
  Queue queue_;
  Hold hold_ = Hold::kNone;
  Seconds hold_until_{};
  const Job* chosen_ = nullptr;
  std::optional<Seconds> waiting_since_;
  Seconds head_start_{};  // The urgency of our first job. It counts as having waited that long.

  // Room is being kept for this job from that moment. The moment is never put off, or a stream of
  // small jobs that each overrun a little could starve the job.
  const Job* promised_ = nullptr;
  Seconds promised_for_{};

  size_t most_running_ = SIZE_MAX;
  Seconds most_running_set_at_{};
};

}  // namespace headroom
