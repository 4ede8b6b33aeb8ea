#include "governor/backlog.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace headroom {
namespace {

// Larger jobs run longer, so size stands in for a length that is unknown.
Seconds LikelyDuration(const Estimate& estimate) {
  return estimate.duration > 0s ? estimate.duration : 1s * (estimate.peak / 64_MiB);
}

}  // namespace

int ThreadsAsked(const JobFacts& facts, double cores) {
  return facts.traits.nvcc ? facts.traits.Threads(static_cast<int>(std::ceil(cores))) : 1;
}

Backlog::Entry& Backlog::operator[](EdgeId edge) {
  const auto [place, is_new] = entries_.try_emplace(edge);
  JobFacts& facts = place->second.facts;
  if (is_new) {
    facts = catalog_.Describe(edge);
    if (facts.learned) estimator_.NoteFinished(edge, facts, *facts.learned);
  }
  return place->second;
}

bool Backlog::WouldOverfill(const Snapshot& now, std::span<const EdgeId> edges) {
  std::vector<Bytes> peaks;
  for (const EdgeId edge : edges) {
    const JobFacts& facts = (*this)[edge].facts;
    // Guessing for thousands of unknown commands would only delay the first of them.
    if (facts.learned || facts.at_least || facts.declared > Bytes() || facts.traits.nvcc) {
      peaks.push_back(Consider(now, edge).estimate.peak);
    }
  }
  const auto last = peaks.begin() + std::min<ptrdiff_t>(std::ssize(peaks), max_jobs_);
  std::nth_element(peaks.begin(), last, peaks.end(), std::greater<>());
  return std::accumulate(peaks.begin(), last, Bytes()) > now.room.capacity;
}

Candidate Backlog::Consider(const Snapshot& now, EdgeId edge, int most_threads) {
  const Entry& entry = (*this)[edge];
  const JobFacts& facts = entry.facts;
  Candidate job{.edge = edge, .alone = entry.alone, .pool = facts.pool};
  if (facts.phony) return job;

  job.threads = ThreadsAsked(facts, now.cores);
  if (job.threads > 1) {
    const auto cap = thread_caps_.find(facts.traits.kind);
    if (cap != thread_caps_.end()) most_threads = std::min(most_threads, cap->second);
    if (entry.thread_cap > 0) most_threads = std::min(most_threads, entry.thread_cap);
    job.threads = std::min(job.threads, most_threads);
  }
  while (true) {
    job.estimate = estimator_.ForWaiting(edge, facts, job.threads, now.room.capacity);
    // More threads than it was measured with are a gamble, and need room to match.
    const double doubt = facts.learned && facts.learned->threads < job.threads ? 1.5 : 1;
    const bool too_large =
        job.estimate.basis != Basis::kDeclared && job.estimate.peak * doubt > now.room.capacity;
    if (job.threads == 1 || !too_large) return job;
    --job.threads;
  }
}

std::span<const Candidate> Backlog::Rank(const Snapshot& now) {
  // The more jobs wait, the longer their ranks are kept: this bounds the time spent here.
  const size_t count = catalog_.CountReady();
  if (!ranked_at_ || now.now - *ranked_at_ > 3ms * static_cast<double>(count)) {
    ranked_at_ = now.now;
  } else if (count == ranked_.size() && !ready_changed_) {
    return ranked_;
  }
  ready_changed_ = false;

  // One thread each packs memory best, as long as there are jobs enough to fill the cores.
  const auto jobs = static_cast<double>(count + now.running.size());
  const int most_threads = std::max(static_cast<int>(2 * now.cores / jobs), 1);
  catalog_.ListReady(ready_);
  ranked_.clear();
  for (const EdgeId edge : ready_) {
    Entry& entry = (*this)[edge];
    if (entry.ranked_at != ranked_at_) {
      Candidate job = Consider(now, edge, most_threads);
      // A job that takes more than one slot's share of memory holds up that many slots.
      const double slots = std::min<double>(max_jobs_, now.cores / (job.estimate.cores + 0.01));
      const double share = job.estimate.peak / std::max(now.room.capacity, 1_MiB);
      job.urgency = Tail(now, edge) + LikelyDuration(job.estimate) * std::max(share * slots, 1.0);
      if (entry.facts.phony || entry.alone) job.urgency = Seconds::max();
      entry.ranked = job;
      entry.ranked_at = ranked_at_;
    }
    ranked_.push_back(entry.ranked);
  }
  std::stable_sort(ranked_.begin(), ranked_.end(),
                   [](const Candidate& a, const Candidate& b) { return a.urgency > b.urgency; });
  return ranked_;
}

bool Backlog::Confirm(const Snapshot& now, const Candidate& job) {
  if (ranked_at_ == now.now) return true;
  const Candidate fresh = Consider(now, job.edge, job.threads);
  const Bytes drift = job.estimate.peak / 4;
  if (fresh.estimate.peak <= job.estimate.peak + drift &&
      fresh.estimate.peak >= job.estimate.peak - drift) {
    return true;
  }
  ranked_at_.reset();
  return false;
}

void Backlog::Take(EdgeId edge) {
  const auto found = std::find_if(ranked_.begin(), ranked_.end(),
                                  [edge](const Candidate& job) { return job.edge == edge; });
  if (found != ranked_.end()) ranked_.erase(found);
}

void Backlog::PutBack(EdgeId edge) {
  (*this)[edge].ranked_at.reset();
  ready_changed_ = true;
}

Seconds Backlog::Tail(const Snapshot& now, EdgeId edge) {
  // Chains can be too deep to recurse on.
  for (std::vector<EdgeId> path = {edge}; !path.empty();) {
    Entry& entry = (*this)[path.back()];
    if (entry.tail) {
      path.pop_back();
      continue;
    }
    const size_t depth = path.size();
    Seconds longest{};
    for (const EdgeId next : catalog_.Dependents(path.back())) {
      if (const std::optional<Seconds> tail = (*this)[next].tail) {
        longest = std::max(longest, *tail + LikelyDuration(Consider(now, next).estimate));
      } else {
        path.push_back(next);
      }
    }
    if (path.size() == depth) entry.tail = longest;
  }
  return (*this)[edge].tail.value_or(0s);
}

}  // namespace headroom
