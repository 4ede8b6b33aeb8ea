#include "ninja/store/journal.h"

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "ninja/store/log_file.h"

namespace headroom {
namespace {

constexpr std::string_view kJournalHeader = "# ninja journal v1\n";

std::string NoteLine(std::string_view output, const JournalNote& note) {
  return Concat('+', note.run, ' ', note.start, ' ', output, '\n');
}

std::string StrikeLine(std::string_view output, uint32_t run) {
  return Concat('-', run, ' ', output, '\n');
}

// Not the pid: containers that share a folder reuse the same few.
uint32_t NewRunNumber() {
  return std::chrono::system_clock::now().time_since_epoch().count() % INT32_MAX;
}

Result<FileContents> ReadJournal(const Fd& file) {
  ASSIGN_OR_RETURN(const FileInfo info, InfoOf(file));
  if (!info.IsRegular()) return Error{"it is not a file"};
  return FileContents::ReadUpTo(file.get(), kLargestStateFile);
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
  const Result<Fd> file = directory_.OpenFile(path_, OpenFor::kPeeking);
  if (!file.ok()) return;
  const Result<FileContents> contents = ReadJournal(*file);
  if (!contents.ok()) return;
  exists_ = true;
  abandoned_ = ParseJournal(contents->text());
  // A lock on the whole file is someone tidying up, which happens only when no run is alive.
  std::erase_if(abandoned_,
                [&](const auto& note) { return IsByteLockedByOther(*file, note.second.run); });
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

void Journal::Close(const std::function<bool(std::string_view output)>& has_other_remains) {
  file_ = Fd();
  if (!std::exchange(exists_, false)) return;
  const Result<Fd> file = directory_.OpenFile(path_, OpenFor::kUpdating);
  if (!file.ok() || !TryLockWhole(*file) || !IsStillNamed(*file)) return;
  const Result<FileContents> contents = ReadJournal(*file);
  if (!contents.ok()) return;

  std::string kept(kJournalHeader);
  for (const auto& [output, note] : ParseJournal(contents->text())) {
    // An edge whose output is missing runs in any case.
    const Result<Timestamp> mtime = directory_.Mtime(output);
    if (!mtime.ok() || *mtime != 0 || (has_other_remains && has_other_remains(output))) {
      kept += NoteLine(output, note);
    }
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
    ASSIGN_OR_RETURN(file, directory_.OpenFile(path_, OpenFor::kAppending));
    // Where locks do not work we look dead to a nested build, which errs on the safe side.
    AwaitByteLock(file, run_);
  } while (!IsStillNamed(file));
  exists_ = true;
  ASSIGN_OR_RETURN(const uint64_t size, SizeOf(file));
  const bool may_be_torn = size > 0;
  RETURN_IF_ERROR(WriteAll(file.get(), Concat(may_be_torn ? "\n" : "", kJournalHeader)));
  file_ = std::move(file);
  return {};
}

bool Journal::IsStillNamed(const Fd& file) const {
  const Result<FileInfo> opened = InfoOf(file);
  const Result<std::optional<FileInfo>> named = directory_.Stat(path_);
  if (!opened.ok() || !named.ok()) return true;
  return named->has_value() && (*named)->inode == opened->inode;
}

// A note that cannot be struck out costs one needless rerun, so failure is not reported.
void Journal::Append(std::string_view lines) {
  if (file_.valid()) (void)WriteAll(file_.get(), lines);
}

}  // namespace headroom
