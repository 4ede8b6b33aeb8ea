#include "engine/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "base/text.h"

namespace headroom {
namespace {

// Of a command that prints without end, this much of the start and of the end is kept.
constexpr size_t kKeptOutput = size_t{16} << 20;

// nvcc names its files "tmpxft_", its pid in eight hex digits, and more.
std::optional<pid_t> NvccOwner(std::string_view name) {
  constexpr std::string_view kPrefix = "tmpxft_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  return ParseInteger<pid_t>(name.substr(kPrefix.size(), 8), 16);
}

}  // namespace

Child::~Child() {
  if (tree_) meter_->Forget(*tree_);
  process_.Release();
}

int Child::Spawn(const SpawnOptions& options) {
  console_ = options.console;
  spawned_at_ = std::time(nullptr);
  const int error = process_.Spawn(command_, options);
  if (error == 0 && meter_ != nullptr) tree_ = meter_->Watch(process_.pid(), !console_);
  return error;
}

void Child::ReadOutput() {
  process_.ReadOutput(output_);
  if (output_.size() < 3 * kKeptOutput) return;
  const size_t excess = output_.size() - 2 * kKeptOutput;
  output_.erase(kKeptOutput, excess);
  omitted_bytes_ += excess;
}

std::string Child::TakeOutput() {
  if (omitted_bytes_ > 0) {
    output_.insert(kKeptOutput, Concat("\nninja: ", omitted_bytes_, " bytes of output omitted\n"));
  }
  return std::move(output_);
}

void Child::Signal(int signal) {
  if (console_) return;
  if (tree_) return meter_->Signal(*tree_, signal);
  // Unwatched jobs are signalled only before they are reaped, while the number is surely theirs.
  ::kill(-process_.pid(), signal);
}

void Child::End(Seconds deadline) {
  deadline_ = deadline;
  pids_when_ended_ = meter_->Pids(tree());
  // SIGTERM lets compilers remove their temporary files, but a stopped process cannot act on it.
  Signal(SIGTERM);
  Signal(SIGCONT);
}

bool Child::IsGone(Seconds now, bool hurry) {
  if (hurry || now >= deadline_) Signal(SIGKILL);
  if (meter_->AnyAlive(tree())) return false;
  // A server that the job started may hold the pipe for good.
  if (meter_->available()) process_.CloseOutput();
  return process_.TryReap().has_value();
}

void Child::RemoveNvccTemporaries() const {
  const char* const setting = std::getenv("TMPDIR");
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing(
      ::opendir(setting != nullptr && *setting != '\0' ? setting : "/tmp"), close);
  if (!listing) return;
  const int directory = ::dirfd(listing.get());
  while (const dirent* const entry = ::readdir(listing.get())) {
    const std::optional<pid_t> owner = NvccOwner(entry->d_name);
    struct stat file {};
    if (std::count(pids_when_ended_.begin(), pids_when_ended_.end(), owner) > 0 &&
        ::fstatat(directory, entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        file.st_uid == ::geteuid() && file.st_mtime + 1 >= spawned_at_) {
      ::unlinkat(directory, entry->d_name, 0);
    }
  }
}

}  // namespace headroom
