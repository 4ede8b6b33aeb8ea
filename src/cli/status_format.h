#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"
#include "cli/memory_display.h"
#include "engine/headroom.h"

namespace headroom {

// How many jobs finish in a second, over the last few.
class RecentRate {
 public:
  explicit RecentRate(size_t window = 1) : window_(window) {}

  void Observe(const BuildProgress& progress);
  std::string Format() const;

 private:
  size_t window_;
  int last_finished_ = -1;
  std::deque<double> times_;
};

// All that a status line can show.
struct StatusValues {
  const BuildProgress& progress;
  int running;
  const RecentRate& recent_rate;
  const MemoryDisplay& memory;
  std::string_view description;
};

// The layout of a status line.
class StatusFormat {
 public:
  // As NINJA_STATUS has it: text with % placeholders, which the description follows.
  static Result<StatusFormat> ParsePrefix(std::string_view text);
  // As --status has it: the whole line, with a manifest's $ variables and escapes.
  static Result<StatusFormat> ParseLine(std::string_view text);

  std::string Expand(const StatusValues& values) const;
  bool ShowsMemory() const;

 private:
  // Text, and then the value that a placeholder's letter stands for.
  struct Piece {
    std::string text;
    char letter;
  };

  void AddValue(char letter) { pieces_.push_back({std::exchange(tail_, {}), letter}); }

  std::vector<Piece> pieces_;
  std::string tail_;
};

}  // namespace headroom
