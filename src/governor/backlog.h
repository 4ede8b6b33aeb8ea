// The jobs that have yet to run: what is known of each, and which are the most urgent.
#pragma once

#include <climits>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "governor/admit.h"
#include "governor/estimator.h"

namespace headroom {

// The build's graph, as far as the policy needs it.
class Catalog {
 public:
  virtual ~Catalog() = default;
  virtual JobFacts Describe(EdgeId edge) = 0;
  // The edges of this build that wait for `edge`.
  virtual std::vector<EdgeId> Dependents(EdgeId edge) = 0;
  // The edges that could start, in Ninja's order.
  virtual void ListReady(std::vector<EdgeId>& edges) = 0;
  virtual size_t CountReady() = 0;
};

// How many targets nvcc would compile at once if left alone; 1 for any other tool.
int ThreadsAsked(const JobFacts& facts, double cores);

class Backlog {
 public:
  struct Entry {
    JobFacts facts;
    int evictions = 0;
    bool alone = false;           // Its next attempt has nothing beside it.
    bool rerun_alone = false;     // And that is because one died, not because we evicted it.
    int thread_cap = 0;           // Zero if it has none.
    std::optional<Seconds> tail;  // The longest chain of work that waits for it.
    Candidate ranked;
    std::optional<Seconds> ranked_at;
  };

  Backlog(Catalog& catalog, Estimator& estimator, int max_jobs)
      : catalog_(catalog), estimator_(estimator), max_jobs_(max_jobs) {}

  // References stay valid.
  Entry& operator[](EdgeId edge);

  // Whether the largest `max_jobs` of `edges` would overfill the memory.
  bool WouldOverfill(const Snapshot& now, std::span<const EdgeId> edges);

  // `edge` as it would start now, with as many nvcc threads as it asks for and can have.
  Candidate Consider(const Snapshot& now, EdgeId edge, int most_threads = INT_MAX);

  size_t CountReady() { return catalog_.CountReady(); }
  // The ready jobs, most urgent first. Valid until the next call.
  std::span<const Candidate> Rank(const Snapshot& now);

  // A job did not fit with more threads than this, so its siblings will not either.
  void CapThreads(const std::string& kind, int threads) { thread_caps_[kind] = threads; }

  // Whether a ranked job still looks as it did. If not, the next Rank starts afresh.
  bool Confirm(const Snapshot& now, const Candidate& job);

  // A ranked job is no longer ready, or one is ready again.
  void Take(EdgeId edge);
  void PutBack(EdgeId edge);

 private:
  Seconds Tail(const Snapshot& now, EdgeId edge);

  Catalog& catalog_;
  Estimator& estimator_;
  int max_jobs_;
  std::unordered_map<EdgeId, Entry> entries_;
  std::unordered_map<std::string, int> thread_caps_;
  std::optional<Seconds> ranked_at_;
  bool ready_changed_ = true;
  std::vector<EdgeId> ready_;
  std::vector<Candidate> ranked_;
};

}  // namespace headroom
