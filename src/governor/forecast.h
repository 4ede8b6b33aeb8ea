// How much memory will be free from now on, if each job keeps to its curve.
#pragma once

#include <array>

#include "governor/job.h"

namespace headroom {

// How much of the job's curve the forecast counts. Jobs seldom all peak as expected, and while the
// disk is idle, parking one costs less than leaving memory unused. Where nothing can be parked, a
// script is planned for at its worst, since it may not bear being evicted.
double ShareToPlanOn(const Snapshot& now, const Job& job);

class Forecast {
 public:
  // Of the jobs that run. It looks `beyond` past the end of the last of them.
  Forecast(const Snapshot& now, Bytes free, Seconds beyond);

  // Whether a job that waits, or is parked, can go ahead now, and stay within what is free for all
  // its life.
  bool Fits(const Job& job) const { return FitsFrom(job, 0); }
  // Keeps room for a job from the first moment at which it would fit, or from `latest` if that is
  // sooner. Returns which moment that is.
  Seconds Reserve(const Job& job, Seconds latest);

 private:
  static constexpr int kSteps = 64;
  static constexpr int kHorizon = kSteps - 2;

  // Calls `visit` with each step of the job's life and its size then, until that returns false.
  template <class Visit>
  bool Follow(const Job& job, int first_step, const Visit& visit) const;
  bool FitsFrom(const Job& job, int first_step) const;
  void Add(const Job& job, int first_step);
  // Takes the largest jobs with no end in sight out of the last step, until `wanted` is free.
  void OutliveLargest(Bytes wanted);

  const Snapshot& now_;
  // The steps grow longer, as the ends of jobs grow less certain. The horizon stands for all time
  // that follows, and the step after it for when only jobs with no end in sight are left.
  std::array<Seconds, kSteps> times_;
  std::array<Bytes, kSteps> free_;
  int last_end_ = 0;  // The first step by which all running jobs that will end have ended.
};

}  // namespace headroom
