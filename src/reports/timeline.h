// What a build did with its time and memory. The last one's is kept in `.ninja_timeline`, and those
// of recent builds in the per-user store.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/duration.h"
#include "base/result.h"
#include "engine/memory_events.h"
#include "sizes/job_record.h"

namespace headroom {

inline constexpr std::string_view kTimelineFileName = ".ninja_timeline";

struct Span {
  Seconds start{};
  Seconds end{};
};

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

  // What a profile or a recording needs, once the build folder is gone.
  struct Details {
    std::string name;  // As in a profile. Empty if `record` is unknown.
    JobRecord record;
    std::string outline;          // Of its command, which is never stored.
    std::vector<uint32_t> after;  // Positions of earlier attempts that it waited for.
  };

  struct Attempt {
    std::string output;
    Seconds start{};
    Seconds end{};
    Seconds waited{};  // For memory, before `start`.
    Bytes peak;
    Ending ending = Ending::kDone;
    // Of a setback: the work thrown away, without pauses and waits for a core.
    std::optional<Seconds> lost{};
    bool blameless = false;  // It died, but not surely of memory.
    std::vector<Span> pauses{};
    std::vector<Span> parkings{};  // Within those.
    uint32_t job = 0;              // The client's id for it. This is not stored.
    Details details{};

    // One of CMake's checks. Its name is random, and its failure only an answer.
    bool is_probe() const { return output.find("cmTC_") != std::string::npos; }
    bool is_setback() const { return ending == Ending::kEvicted || ending == Ending::kDied; }
  };

  struct Sample {
    Seconds time{};
    Bytes used;
    Bytes budget;
    Bytes limit;
    int waiting = 0;
    int paused = 0;
    Bytes parked{};
  };

  // What holds for the whole build.
  struct Heading {
    std::string limit_source;
    Bytes limit;  // Zero if only the samples tell.
    bool limit_is_machine = false;
    Bytes peak;     // It may have come between the samples that were kept.
    Bytes drivers;  // The most that pip, make and the like held beside the jobs.
    int cores = 0;
    bool mattered = false;
    int parked = 0;  // Jobs.
    Bytes moved;
    size_t forgotten = 0;  // Attempts, all short and successful, for which there was no room.
    std::vector<Shortfall> shortfalls;  // The jobs that failed for lack of memory.
  };

  static constexpr size_t kMaxAttempts = 50'000;
  static constexpr size_t kMaxSamples = 2'000;
  static constexpr size_t kMaxShortfalls = 100;

  static std::string_view NameOf(Ending ending);

  // Skips lines that it cannot read, such as a last one that was cut short.
  static Result<Timeline> Parse(std::string_view text);
  // `running` is written as well, so that a build that is killed shows what it was doing.
  std::string Format(const std::vector<Attempt>& running = {}) const;

  // When full, forgets the shortest of the attempts that succeeded.
  void Add(Attempt attempt);
  // When full, merges neighbours and keeps the higher of each pair, so that no peak is lost.
  void Add(const Sample& sample);

  Heading heading;
  std::vector<Attempt> attempts;  // In order of ending, if they have details.
  const std::vector<Sample>& samples() const { return samples_; }

 private:
  void ReadLine(std::string_view line);

  std::vector<Sample> samples_;
  Seconds sample_spacing_{};  // Samples that fall in one such slot are merged.
};

// As it will be read back, so that a total is the same before and after.
Seconds AsStored(Seconds time);
Bytes AsStored(Bytes size);

}  // namespace headroom
