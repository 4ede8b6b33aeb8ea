// The profiles that come with the sources of a build, and are found with no setting.
//
// A build folder may lie anywhere, so the search goes upwards from each source. Nobody asked for
// these files, so nothing that is wrong with one stops a build.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "sizes/job_record.h"
#include "sizes/profile.h"

namespace headroom {

inline constexpr std::string_view kShippedProfileName = "headroom.profile";

struct ShippedProfile {
  std::string folder;
  Profile profile;
  std::string trouble;  // Why it, or its first bad line, was passed over; or empty.

  std::string path() const;
  // Such as "/src/headroom.profile, with the sizes of 55 jobs".
  std::string Describe() const;
};

class ShippedProfiles {
 public:
  static constexpr Bytes kLargestFile = 8_MiB;  // It is read into the memory that jobs need.

  // Looks in the absolute, canonical `folder` and in those above it, each only once.
  void SearchFrom(std::string_view folder);
  // The same, from the job's build folder and from its input.
  void SearchAround(const JobIdentity& job);

  // The nearest profile above the job's input goes first. The others serve too, since a link or a
  // generated source has nothing above it but the build folder.
  std::optional<JobRecord> Find(const JobIdentity& job) const;

  const std::deque<ShippedProfile>& found() const { return found_; }

 private:
  void LookIn(std::string_view folder);

  std::unordered_set<std::string> searched_;
  std::deque<ShippedProfile> found_;
};

// What this user measured of this very job beats a shipped size, which may be stale or of another
// compiler. That holds for an unfinished run only if it grew larger.
inline bool BeatsShipped(const JobRecord& own, const std::optional<JobRecord>& shipped) {
  return !shipped || !own.lower_bound || own.peak > shipped->peak;
}

}  // namespace headroom
