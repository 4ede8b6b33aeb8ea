#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "platform/directory.h"

namespace headroom {

// For the logs, the journal and the snapshot. The largest known builds stay well below it.
inline constexpr Bytes kLargestStateFile = 4_GiB;

// The writing end of an append-only file. It is opened when first needed, and never left with
// half a record by a full disk. Errors are the system's reason alone.
class LogFile {
 public:
  // `directory` and `header` must outlive it.
  LogFile(const Directory& directory, std::string path, std::string_view header)
      : directory_(&directory), path_(std::move(path)), header_(header) {}

  const Directory& directory() const { return *directory_; }
  const std::string& path() const { return path_; }
  bool is_open() const { return fd_.valid(); }

  // Creates the file if need be, and gives it the header if it is empty.
  Result<> Open();
  // One write, all or nothing. Opens the file if need be.
  Result<> Append(std::string_view records);
  void Close() { fd_ = Fd(); }

  // Whether the open file has been removed or replaced, as another ninja's rewrite does.
  bool IsOrphaned() const;
  // The open file's last byte.
  Result<char> LastByte() const;
  // The file need not be open.
  Result<> Truncate(uint64_t size) const;

 private:
  Result<> Write(std::string_view bytes);

  const Directory* directory_;
  std::string path_;
  std::string_view header_;
  Fd fd_;
};

}  // namespace headroom
