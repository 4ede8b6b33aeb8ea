#include "sizes/shipped_profiles.h"

#include "base/path.h"
#include "base/text.h"
#include "base/wording.h"
#include "platform/directory.h"

namespace headroom {
namespace {

// Such as /tmp, which is above every pip build and is the top of no package.
bool IsSharedFolder(std::string_view folder) {
  constexpr uint64_t kStickyAndOpenToAll = 01002;
  const Result<Directory> directory = Directory::Open(folder);
  if (!directory.ok()) return false;
  const Result<std::optional<FileInfo>> info = directory->Stat(".");
  return info.ok() && *info && ((*info)->mode & kStickyAndOpenToAll) == kStickyAndOpenToAll;
}

}  // namespace

std::string ShippedProfile::path() const { return Concat(folder, '/', kShippedProfileName); }

std::string ShippedProfile::Describe() const {
  return Concat(path(), ", with the sizes of ", Counted(profile.size(), "job"),
                trouble.empty() ? "" : "; passed over ", trouble);
}

void ShippedProfiles::SearchFrom(std::string_view folder) {
  if (folder == "/") folder = "";
  // The root is the empty name. Sources are copied there in many a Dockerfile.
  while (searched_.emplace(folder).second) {
    LookIn(folder);
    folder = folder.substr(0, Contains(folder, "/") ? folder.rfind('/') : 0);
  }
}

void ShippedProfiles::SearchAround(const JobIdentity& job) {
  if (!job.build_directory.starts_with('/')) return;
  if (!job.input.empty()) SearchFrom(ParentPath(AbsoluteIn(job, job.input)));
  SearchFrom(job.build_directory);
}

std::optional<JobRecord> ShippedProfiles::Find(const JobIdentity& job) const {
  if (found_.empty()) return std::nullopt;
  const std::string input = AbsoluteIn(job, job.input) + '/';
  std::optional<JobRecord> best;
  size_t best_nearness = 0;
  for (const ShippedProfile& shipped : found_) {
    const size_t nearness = input.starts_with(shipped.folder + '/') ? shipped.folder.size() + 1 : 0;
    if (best && nearness <= best_nearness) continue;
    if (const std::optional<JobRecord> record = shipped.profile.Find(job)) {
      best = record;
      best_nearness = nearness;
    }
  }
  return best;
}

void ShippedProfiles::LookIn(std::string_view folder) {
  ShippedProfile shipped{.folder = std::string(folder)};
  const std::string path = shipped.path();
  const Result<std::optional<FileContents>> file = ReadStored(kNoDirectory, path, kLargestFile);
  if ((file.ok() && !*file) || IsSharedFolder(Concat(folder, '/'))) return;
  if (file.ok()) {
    shipped.profile = Profile::Salvage((*file)->text(), kShippedProfileName, shipped.trouble);
  } else {
    // The error may be the folder's, which need not even be one.
    const Result<Directory> directory = Directory::Open(Concat(folder, '/'));
    if (!directory.ok() || !directory->StatName(kShippedProfileName)) return;
    shipped.trouble = Concat(kShippedProfileName, ": ", file.error().message);
  }
  found_.push_back(std::move(shipped));
}

}  // namespace headroom
