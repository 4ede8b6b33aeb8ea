// Predicts free memory over time. A compiler reaches its peak late, so jobs whose peaks do not fit
// together can still overlap, as long as one ends before the other has grown.
#pragma once

#include <vector>

#include "governor/snapshot.h"

namespace headroom {

// The path that a job's size is expected to take: a climb, a plateau, and the end.
// Times count from now.
struct Course {
  Bytes size;  // Already held, and given back at the end.
  Bytes rise;
  Seconds start{};
  Seconds climb{};
  Seconds end{};
  double bulge = 0;  // From 0, a straight climb, to 1, one that starts twice as steeply.

  static Course Of(const Attempt& attempt, const Snapshot& now);
  static Course Of(const Estimate& estimate, const Snapshot& now);  // Of a job that starts now.

  // How much more than now it holds at `time`; negative once it has ended.
  Bytes AddedAt(Seconds time) const;
};

class Forecast {
 public:
  explicit Forecast(Bytes free) : free_(free) {}
  void Add(const Course& course);

  // The least that would be free at any time in its life; negative if it does not fit.
  Bytes SpareWith(const Course& course) const;

  // Keeps room for a job that must wait, from the first moment at which it would fit, or from
  // `latest` if that is sooner. Returns which moment that is.
  Seconds Reserve(Course course, Seconds latest);

 private:
  // Jobs only grow until one ends, so the moments just before the ends are the tight ones.
  struct Pinch {
    Seconds time;
    Bytes free;
  };

  Bytes FreeAt(Seconds time) const;

  Bytes free_;
  std::vector<Course> courses_;
  std::vector<Pinch> pinches_;
};

}  // namespace headroom
