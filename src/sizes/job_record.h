// What the per-user history and a shared profile hold about a job, and how they recognise it
// when the build has moved.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"
#include "base/result.h"
#include "sizes/curve.h"

namespace headroom {

struct JobRecord {
  Bytes peak;
  bool lower_bound = false;  // The job was ended, or was still running, at `peak`.
  Seconds duration{};        // Zero if unknown.
  double mean_share = 0;     // Mean use over peak; zero if unknown.
  int threads = 0;  // How many parts its tool worked on at once; zero for a tool without threads.
  bool guarded = false;  // It is a build, whose compilers must be governed. `peak` is the largest.
  Curve curve{};
  double spread = 0;  // By what share of `peak` its peaks in recent builds were higher; at most 1.

  bool operator==(const JobRecord&) const = default;
};

// The one that was recorded, or else one with the same mean.
Curve CurveOf(const JobRecord& record);

// One job of the build, with paths as the manifest spells them.
struct JobIdentity {
  std::string_view build_directory;  // Absolute.
  std::string_view output;           // The first.
  std::string_view input;            // The first, or empty.
  std::string_view command;
};

std::string AbsoluteIn(const JobIdentity& job, std::string_view path);

// The output's name, with "*" in place of any part that says where the build or its sources are.
std::string PortableName(const JobIdentity& job);

// Tells one project's "main.o" from another's, wherever they are built: a hash of the command
// without its directories and of the start of the source file, which this reads.
uint64_t Fingerprint(const JobIdentity& job);

// A record as `key=value` words: "peak=512MiB time=12.5s mean=60%".
std::string FormatJobRecord(const JobRecord& record);
Result<JobRecord> ParseJobRecord(std::string_view words);

// Removes from `text`, and returns trimmed, all that precedes its first `key=`.
std::string_view TakeUntilField(std::string_view& text);

}  // namespace headroom
