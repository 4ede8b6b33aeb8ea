#include "sizes/curve.h"

#include <cmath>
#include <numeric>

namespace headroom {
namespace {

constexpr std::string_view kLevelLetters = "0123456789abcdefghijklmnopqrstuvwxyz";

}  // namespace

Curve::Curve(const Shares& shares) {
  for (int i = 0; i < kSlices; ++i) {
    levels_[i] = static_cast<uint8_t>(std::lround(std::clamp(shares[i], 0.0, 1.0) * kTop));
  }
}

Curve Curve::WithMean(double mean_share) {
  // A job that is mostly far below its peak may have a spike anywhere, so it is taken to climb
  // fast.
  const double climb = std::max(2 * std::min(mean_share, 1 - mean_share), 0.01);
  Shares shares;
  for (int i = 0; i < kSlices; ++i) shares[i] = (i + 1) / (climb * kSlices);
  return Curve(shares);
}

std::optional<Curve> Curve::Parse(std::string_view text) {
  if (text.size() != kSlices) return std::nullopt;
  Curve curve;
  for (int i = 0; i < kSlices; ++i) {
    const size_t level = kLevelLetters.find(text[i]);
    if (level == std::string_view::npos) return std::nullopt;
    curve.levels_[i] = static_cast<uint8_t>(level);
  }
  return curve;
}

std::string Curve::Format() const {
  std::string text;
  for (const uint8_t level : levels_) text += kLevelLetters[level];
  return text;
}

double Curve::Mean() const {
  return std::accumulate(levels_.begin(), levels_.end(), 0) * (1.0 / (kTop * kSlices));
}

double Curve::HighestFrom(double place) const {
  return *std::max_element(levels_.begin() + SliceAt(place), levels_.end()) * (1.0 / kTop);
}

double Curve::Passes(double share) const {
  double before = 0;
  for (int i = 0; i < kSlices; ++i) {
    const double level = (*this)[i];
    if (level > share) return (i + std::max(share - before, 0.0) / (level - before)) / kSlices;
    before = level;
  }
  return 1;
}

void CurveTracer::Add(Seconds work, Bytes size) {
  const size_t count = highest_.size();
  for (; work >= width_ * count; width_ *= 2) {
    for (size_t i = 0; i < count; ++i) {
      highest_[i] = i < count / 2 ? std::max(highest_[2 * i], highest_[2 * i + 1]) : Bytes();
    }
  }
  // Between samples a job grows in a straight line, but lets go at the last moment, as it does when
  // a sample catches it exiting.
  const size_t last = std::min(static_cast<size_t>(work / width_), count - 1);
  for (auto i = static_cast<size_t>(work_ / width_); i < last; ++i) {
    const double way = (width_ * (i + 1) - work_) / (work - work_);
    highest_[i] = std::max(highest_[i], size_ + std::max(size - size_, Bytes()) * way);
  }
  highest_[last] = std::max(highest_[last], size);
  byte_seconds_ += static_cast<double>(size.count()) * (work - work_).count();
  work_ = work;
  size_ = size;
}

Bytes CurveTracer::Mean() const {
  return work_ > 0s ? Bytes(static_cast<int64_t>(byte_seconds_ / work_.count())) : Bytes();
}

Curve CurveTracer::curve() const {
  const Bytes peak = *std::max_element(highest_.begin(), highest_.end());
  if (peak <= Bytes() || work_ < width_ * Curve::kSlices) return {};
  Curve::Shares shares{};
  for (size_t i = 0; i < highest_.size(); ++i) {
    double& share = shares[Curve::SliceAt(width_ * (static_cast<double>(i) + 0.5) / work_)];
    share = std::max(share, highest_[i] / peak);
  }
  return Curve(shares);
}

}  // namespace headroom
