// A project's job sizes as a text file to commit, so that a fresh container starts warm.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "sizes/job_record.h"

namespace headroom {

class Profile {
 public:
  static constexpr Bytes kLargestFile = 64_MiB;  // Room for half a million jobs.

  // `path` is absolute, or relative to the open `directory`. Errors name the file and the line.
  static Result<Profile> Load(int directory, const std::string& path);
  static Result<Profile> Parse(std::string_view text, std::string_view file_name);
  // Takes the lines that can be read, and sets `trouble` to the error that Parse would give.
  static Profile Salvage(std::string_view text, std::string_view file_name, std::string& trouble);

  // If no line has the name, one serves that differs only in its platform tags.
  std::optional<JobRecord> FindByName(std::string_view name) const;
  // So does one that differs in its leading folders, as when a compile is started from elsewhere.
  // That may be another job, which is good enough for a guess.
  std::optional<JobRecord> Find(const JobIdentity& job) const;

  // Of two jobs with one portable name, the larger is kept.
  void Add(std::string name, const JobRecord& record);
  static std::string NameOf(const JobIdentity& job);

  // Sorted by name and rounded, so that exporting again changes few lines.
  std::string Format() const;

  size_t size() const { return records_.size(); }

 private:
  void Keep(std::string name, const JobRecord& record);
  std::optional<JobRecord> FindFromOtherFolder(std::string_view name) const;

  using Records = std::map<std::string, JobRecord, std::less<>>;
  Records records_;
  // By names without tags, spelled backwards so that those with one ending are neighbours.
  Records by_ending_;
};

}  // namespace headroom
