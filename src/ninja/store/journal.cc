#include "ninja/store/journal.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>

#include "base/text.h"

namespace headroom {
namespace {

constexpr std::string_view kJournalHeader = "# ninja journal v1\n";

std::string NoteLine(std::string_view output, const JournalNote& note) {
  return Concat('+', note.run, ' ', note.start, ' ', output, '\n');
}

std::string StrikeLine(std::string_view output, uint32_t run) {
  return Concat('-', run, ' ', output, '\n');
}

bool IsRunAlive(const Fd& file, uint32_t run) {
  struct flock lock = LockRange(F_WRLCK, run, 1);
  // A lock on the whole file is someone tidying up, which happens only when no run is alive.
  return fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_len == 1;
}

// Not the pid: containers that share a folder reuse the same few.
uint32_t NewRunNumber() {
  return std::chrono::system_clock::now().time_since_epoch().count() % INT32_MAX;
}

}  // namespace

JournalNotes ParseJournal(std::string_view text) {
  JournalNotes notes;
  text = text.substr(0, text.rfind('\n') + 1);
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, '\n');
    const bool is_note = line.starts_with('+');
    if (!is_note && !line.starts_with('-')) continue;
    const auto run = ParseInteger<uint32_t>(TakeUntil(line, ' ').substr(1));
    const auto start = is_note ? ParseInteger<Timestamp>(TakeUntil(line, ' ')) : Timestamp{0};
    if (!run || !start || line.empty()) continue;

    const auto [first, last] = notes.equal_range(line);
    const auto old = std::find_if(first, last, [&](auto& note) { return note.second.run == *run; });
    if (old != last) notes.erase(old);
    if (is_note) notes.emplace(line, JournalNote{*run, *start});
  }
  return notes;
}

Journal::Journal(const Directory& directory, std::string path)
    : directory_(directory), path_(std::move(path)) {
  const Result<Fd> file = directory_.OpenFile(path_, O_RDONLY);
  if (!file.ok()) return;
  const Result<FileContents> contents = FileContents::Read(file->get());
  if (!contents.ok()) return;
  exists_ = true;
  abandoned_ = ParseJournal(contents->text());
  std::erase_if(abandoned_, [&](const auto& note) { return IsRunAlive(*file, note.second.run); });
}

Result<> Journal::Note(std::string_view output, Timestamp start) {
  if (!file_.valid()) RETURN_IF_ERROR(Join());
  Result<> written = WriteAll(file_.get(), NoteLine(output, {run_, start}));
  if (!written.ok()) Append("\n");
  return written;
}

void Journal::StrikeOut(std::string_view output) { Append(StrikeLine(output, run_)); }

void Journal::StrikeOutAbandoned(std::string_view output) {
  for (auto [note, last] = abandoned_.equal_range(output); note != last; ++note) {
    Append(StrikeLine(output, note->second.run));
  }
}

void Journal::Close() {
  file_ = Fd();
  if (!std::exchange(exists_, false)) return;
  const Result<Fd> file = directory_.OpenFile(path_, O_RDWR);
  if (!file.ok()) return;
  struct flock everything = LockRange(F_WRLCK, 0, 0);
  const bool in_use =
      fcntl(file->get(), F_SETLK, &everything) != 0 && (errno == EAGAIN || errno == EACCES);
  if (in_use || !IsStillNamed(*file)) return;
  const Result<FileContents> contents = FileContents::Read(file->get());
  if (!contents.ok()) return;

  std::string kept(kJournalHeader);
  for (const auto& [output, note] : ParseJournal(contents->text())) {
    // An edge whose output is missing runs in any case.
    const Result<Timestamp> mtime = directory_.Mtime(output);
    if (!mtime.ok() || *mtime != 0) kept += NoteLine(output, note);
  }
  // If either fails, the file stays as it is, which is only untidy.
  if (kept == kJournalHeader) {
    (void)directory_.Remove(path_);
  } else if (kept != contents->text()) {
    (void)directory_.Replace(path_, kept);
  }
}

Result<> Journal::Join() {
  run_ = NewRunNumber();
  Fd file;
  do {  // A run that is leaving may remove the file while we wait for the lock.
    ASSIGN_OR_RETURN(file, directory_.OpenFile(path_, O_WRONLY | O_APPEND | O_CREAT));
    struct flock lock = LockRange(F_WRLCK, run_, 1);
    // Where locks do not work we look dead to a nested build, which errs on the safe side.
    while (fcntl(file.get(), F_SETLKW, &lock) != 0 && errno == EINTR) {
    }
  } while (!IsStillNamed(file));
  exists_ = true;
  const bool may_be_torn = lseek(file.get(), 0, SEEK_END) > 0;
  RETURN_IF_ERROR(WriteAll(file.get(), Concat(may_be_torn ? "\n" : "", kJournalHeader)));
  file_ = std::move(file);
  return {};
}

bool Journal::IsStillNamed(const Fd& file) const {
  struct stat opened {};
  const Result<std::optional<FileInfo>> named = directory_.Stat(path_);
  if (fstat(file.get(), &opened) != 0 || !named.ok()) return true;
  return named->has_value() && (*named)->inode == opened.st_ino;
}

// A note that cannot be struck out costs one needless rerun, so failure is not reported.
void Journal::Append(std::string_view lines) {
  if (file_.valid()) (void)WriteAll(file_.get(), lines);
}

}  // namespace headroom
