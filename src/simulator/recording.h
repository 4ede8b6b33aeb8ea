// A recording: what a build's jobs needed, free of the machine that ran them. It is stored as one
// JSON object, which doc/formats.md describes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "base/result.h"

namespace headroom::sim {

struct Point {
  Seconds time{};  // The job's own running time, with the cores it wants.
  Bytes size;

  bool operator==(const Point&) const = default;
};

struct RecordedJob {
  std::string output;
  std::string outline;            // Of its command. Empty for a phony edge.
  std::vector<uint32_t> after{};  // Indexes of the jobs that must finish first.
  std::vector<Point> curve{};     // Straight lines between them. The first is at time zero.
  double cores = 1;               // How many it keeps busy; zero if it only waits.
  std::string pool{};
  Bytes input_size{};  // Of its explicit inputs; zero if unknown.

  // What only tests give a job. It is not stored.
  struct Quirks {
    Bytes declared;
    bool hands_off = false;
    int workers = 1;  // Processes that each follow the curve, though the command does not say so.
    Seconds timer{};  // If set, it fails when it has taken longer than this.

    bool operator==(const Quirks&) const = default;
  };
  Quirks quirks{};

  Seconds duration() const { return curve.back().time; }
  Bytes peak() const;
  bool operator==(const RecordedJob&) const = default;
};

struct Recording {
  static constexpr Bytes kLargestFile = 256_MiB;
  static constexpr size_t kMostJobs = 500'000;
  static constexpr Seconds kLongestJob = 7 * 24h;
  static constexpr Bytes kLargestJob = 65536_GiB;

  std::string about{};                 // For people: what was built.
  std::map<std::string, int> pools{};  // Their depths.
  std::vector<RecordedJob> jobs{};     // In the manifest's order.

  bool operator==(const Recording&) const = default;
};

Result<> CheckRecordingSize(uint64_t bytes);
// The error says what is wrong and where; the caller adds the file's name.
Result<Recording> ParseRecording(std::string_view json);
std::string FormatRecording(const Recording& recording);

// The jobs' indexes, each after those it waits for. Jobs in or behind a cycle are left out.
std::vector<uint32_t> InDependencyOrder(const Recording& recording);

// Copies side by side, which do not wait for each other, as a larger project of the same kind.
Recording Repeated(const Recording& recording, int copies);

}  // namespace headroom::sim
