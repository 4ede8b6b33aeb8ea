#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/directory.h"

namespace headroom {

inline constexpr std::string_view kJournalName = ".ninja_journal";

// Says that one run of ninja began a command.
struct JournalNote {
  uint32_t run = 0;
  Timestamp start = 0;  // By the file system's clock; zero if that could not be read.
};
using JournalNotes = std::multimap<std::string, JournalNote, std::less<>>;  // By first output.

// The notes in a journal's text that have not been struck out.
JournalNotes ParseJournal(std::string_view text);

// `.ninja_journal`: the commands that were begun and not seen to their end. Timestamps cannot tell
// what such a command left behind from finished work. See doc/formats.md.
//
// Runs that share a folder append to one file. Each holds a lock on the byte numbered as the run
// is, which the kernel drops however the run ends; that is how a nested build tells its parent's
// notes from those of a dead run. The lock is the process's, not the open file's: a child caught
// between fork and exec would keep that kind, and a dead run would look alive. So one process must
// not have two journals of one folder at once.
class Journal {
 public:
  // Reads the file, if there is one. `directory` must outlive the journal.
  Journal(const Directory& directory, std::string path);

  // The notes of runs that are over.
  const JournalNotes& abandoned() const { return abandoned_; }

  // Call before spawning the command. The error is the system's reason alone.
  Result<> Note(std::string_view output, Timestamp start);
  // Takes back this run's note.
  void StrikeOut(std::string_view output);
  // Takes back the notes of earlier runs, now that the command has succeeded.
  void StrikeOutAbandoned(std::string_view output);

  // Ends this run. The last to leave deletes the file, or shrinks it to the notes that matter:
  // those whose output exists, or whose edge may have left something else.
  void Close(const std::function<bool(std::string_view output)>& has_other_remains = {});

 private:
  Result<> Join();
  bool IsStillNamed(const Fd& file) const;
  void Append(std::string_view lines);

  const Directory& directory_;
  std::string path_;
  bool exists_ = false;
  JournalNotes abandoned_;
  uint32_t run_ = 0;
  Fd file_;
};

}  // namespace headroom
