// What earlier builds say of a job's size: this folder's log, or else the profile that was
// named, or else the per-user history, or else a profile that came with the source.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ninja/store/workspace.h"
#include "sizes/history.h"
#include "sizes/profile.h"
#include "sizes/shipped_profiles.h"

namespace headroom {

struct KnownSize {
  JobRecord record;
  std::string_view source;  // "log", "profile" or "history".
};

class KnownSizes {
 public:
  // `profile` is a path, or empty for none. `workspace` must outlive the result.
  static Result<KnownSizes> Load(const Workspace& workspace, const std::string& profile);

  // The result borrows from `command` and from this object.
  JobIdentity Identify(EdgeId edge, std::string_view command) const;

  std::optional<KnownSize> Find(const JobIdentity& job);
  // The same, unless an unfinished attempt has since grown larger. This is slower.
  std::optional<KnownSize> FindOrLowerBound(const JobIdentity& job);
  // Of its first input; zero if that does not exist yet.
  Bytes OfSource(const JobIdentity& job) const;
  // Tells the history. The log is told when the edge is committed.
  void Remember(const JobIdentity& job, const JobRecord& record) { history_.Record(job, record); }
  // Searches when it is first called, which a build that knows all its jobs never does.
  const ShippedProfiles& Shipped();

 private:
  explicit KnownSizes(const Workspace& workspace)
      : workspace_(&workspace), build_directory_(AbsolutePathOf(workspace.directory())) {}

  const Workspace* workspace_;
  std::string build_directory_;
  Profile profile_;
  std::optional<ShippedProfiles> shipped_;
  History history_ = History::ForThisUser();
};

}  // namespace headroom
