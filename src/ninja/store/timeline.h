// What the last build did with its time and memory, kept in `.ninja_timeline` for `-t timeline`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "base/result.h"

namespace headroom {

inline constexpr std::string_view kTimelineFileName = ".ninja_timeline";

// Times count from the start of the build. However long that is, the record stays bounded.
class Timeline {
 public:
  enum class Ending : uint8_t {
    kDone,
    kFailed,
    kEvicted,     // We ended it to make room.
    kDied,        // Something else ended it, and it ran again.
    kUnfinished,  // It was running when the record was last saved.
  };

  struct Attempt {
    std::string output;
    Seconds start{};
    Seconds end{};
    Seconds waited{};  // For memory, before `start`.
    Bytes peak;
    Ending ending = Ending::kDone;
  };

  struct Sample {
    Seconds time{};
    Bytes used;
    Bytes budget;
    Bytes limit;
    int waiting = 0;
    int paused = 0;
  };

  static constexpr size_t kMaxAttempts = 50'000;
  static constexpr size_t kMaxSamples = 2'000;

  static std::string_view NameOf(Ending ending);

  // Skips lines that it cannot read, such as a last one that was cut short.
  static Result<Timeline> Parse(std::string_view text);
  // `running` is written as well, so that a build that is killed shows what it was doing.
  std::string Format(const std::vector<Attempt>& running = {}) const;

  // When full, forgets the shortest of the attempts that succeeded.
  void Add(Attempt attempt);
  // When full, merges neighbours and keeps the higher of each pair, so that no peak is lost.
  void Add(const Sample& sample);

  const std::vector<Attempt>& attempts() const { return attempts_; }
  const std::vector<Sample>& samples() const { return samples_; }
  size_t forgotten_attempts() const { return forgotten_attempts_; }
  const std::string& limit_source() const { return limit_source_; }
  void set_limit_source(std::string source) { limit_source_ = std::move(source); }

 private:
  void ReadLine(std::string_view line);

  std::vector<Attempt> attempts_;
  std::vector<Sample> samples_;
  size_t forgotten_attempts_ = 0;
  std::string limit_source_;
  Seconds sample_spacing_{};  // Samples that fall in one such slot are merged.
};

}  // namespace headroom
