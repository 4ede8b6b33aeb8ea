// What an attempt teaches later builds about its job.
#pragma once

#include <optional>

#include "governor/job.h"

namespace headroom {

// It has been seen to be a build or a test run, whose parts can take turns.
bool IsBuild(const Job& job);

// Of an attempt that is under way, or was cut short.
JobRecord LowerBoundOf(const Snapshot& now, const Job& job);

struct Lesson {
  enum class Source : uint8_t {
    kMeasured,
    kInferred,
    kEarlierBuild,  // A cache or a server did the work, so what was known still holds.
  };

  JobRecord record;
  Source source = Source::kMeasured;
};

// Of an attempt that has run to its end. Nothing, if its size says nothing about the job.
std::optional<Lesson> LessonOf(const Snapshot& now, const Job& job);

// As the public API gives it.
JobMemory AsJobMemory(const std::optional<JobRecord>& record, Seconds waited);

}  // namespace headroom
