// How a job's size goes over its life, free of how long that is and of how large it gets.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

// The life is cut into equal slices, and each has the most that the job held in it, as a share of
// its peak. A place is a share of the life.
class Curve {
 public:
  static constexpr int kSlices = 24;
  using Shares = std::array<double, kSlices>;

  Curve() = default;  // Unknown.
  explicit Curve(const Shares& shares);
  // A straight climb and a plateau, for a job of which only the mean is known.
  static Curve WithMean(double mean_share);

  // One character a slice, from '0' for nothing to 'z' for the peak.
  static std::optional<Curve> Parse(std::string_view text);
  std::string Format() const;

  static int SliceAt(double place) {
    return static_cast<int>(std::min(place * kSlices, kSlices - 1.0));
  }
  double operator[](int slice) const { return levels_[slice] * (1.0 / kTop); }
  double Mean() const;
  double HighestFrom(double place) const;
  // The place at which it first holds more than `share`; 1 if it never does.
  double Passes(double share) const;

  bool is_known() const { return *this != Curve(); }
  bool operator==(const Curve&) const = default;

 private:
  static constexpr int kTop = 35;
  std::array<uint8_t, kSlices> levels_{};
};

// Makes a curve of the samples of a job, in constant space however long it runs.
class CurveTracer {
 public:
  void Add(Seconds work, Bytes size);
  Curve curve() const;
  Bytes Mean() const;

 private:
  std::array<Bytes, size_t{4} * Curve::kSlices> highest_{};
  Seconds width_ = 4ms;  // Of each of those. It doubles when they run out.
  Seconds work_{};
  Bytes size_;
  double byte_seconds_ = 0;
};

}  // namespace headroom
