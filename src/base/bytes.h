#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace headroom {

// An amount of memory. It is signed because room runs negative when jobs outgrow it.
class Bytes {
 public:
  constexpr Bytes() = default;
  constexpr explicit Bytes(int64_t count) : count_(count) {}

  // More than any machine has, yet safe to add to and subtract from.
  static constexpr Bytes Unlimited() { return Bytes(int64_t{1} << 56); }

  constexpr int64_t count() const { return count_; }
  constexpr auto operator<=>(const Bytes&) const = default;
  constexpr Bytes& operator+=(Bytes other) { return *this = *this + other; }
  constexpr Bytes& operator-=(Bytes other) { return *this = *this - other; }
  friend constexpr Bytes operator+(Bytes a, Bytes b) { return Bytes(a.count_ + b.count_); }
  friend constexpr Bytes operator-(Bytes a, Bytes b) { return Bytes(a.count_ - b.count_); }
  friend constexpr Bytes operator*(Bytes a, double factor) {
    return Bytes(static_cast<int64_t>(static_cast<double>(a.count_) * factor));
  }
  friend constexpr Bytes operator/(Bytes a, int64_t parts) { return Bytes(a.count_ / parts); }
  friend constexpr double operator/(Bytes a, Bytes b) {
    return static_cast<double>(a.count_) / static_cast<double>(b.count_);
  }

 private:
  int64_t count_ = 0;
};

// NOLINTBEGIN(google-runtime-int): the language fixes a literal operator's parameter type.
constexpr Bytes operator""_KiB(unsigned long long n) {
  return Bytes(static_cast<int64_t>(n << 10));
}
constexpr Bytes operator""_MiB(unsigned long long n) {
  return Bytes(static_cast<int64_t>(n << 20));
}
constexpr Bytes operator""_GiB(unsigned long long n) {
  return Bytes(static_cast<int64_t>(n << 30));
}
// NOLINTEND(google-runtime-int)

// "512 MiB" or "1.5 GiB".
std::string FormatBytes(Bytes size);
// As far as FormatBytes shows it, so that a figure for enough memory can be used as it stands.
Bytes RoundedUp(Bytes size);

// Reads a size as people type it: "6g", "6 GB", "1.5Gi", or a count of at least a MiB of bytes.
// Units are powers of 1024. The error quotes the text; the caller adds where it came from.
Result<Bytes> ParseBytes(std::string_view text);

// A size, or a share of a whole that is known only later and may change.
struct Quota {
  Bytes size;
  double share = 0;  // In (0, 1] when written as a percentage; `size` is then zero.

  constexpr Bytes Of(Bytes whole) const { return share > 0 ? whole * share : size; }
  constexpr bool operator==(const Quota&) const = default;
};

// As ParseBytes, and also "80%".
Result<Quota> ParseQuota(std::string_view text);

}  // namespace headroom
