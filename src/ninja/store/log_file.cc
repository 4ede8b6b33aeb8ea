#include "ninja/store/log_file.h"

namespace headroom {

Result<> LogFile::Open() {
  if (is_open()) return {};
  ASSIGN_OR_RETURN(fd_, directory_->OpenFile(path_, OpenFor::kLogging));
  if (const Result<uint64_t> size = SizeOf(fd_); !size.ok() || *size != 0) return {};
  Result<> written = Write(header_);
  if (!written.ok()) Close();
  return written;
}

Result<> LogFile::Append(std::string_view records) {
  RETURN_IF_ERROR(Open());
  return Write(records);
}

Result<> LogFile::Write(std::string_view bytes) {
  const Result<uint64_t> old_size = SizeOf(fd_);
  Result<> written = WriteAll(fd_.get(), bytes);
  // Should this fail too, the next reader cuts the torn record off.
  if (!written.ok() && old_size.ok()) (void)TruncateTo(fd_, *old_size);
  return written;
}

bool LogFile::IsOrphaned() const { return is_open() && !HasName(fd_); }

Result<char> LogFile::LastByte() const {
  ASSIGN_OR_RETURN(const uint64_t size, SizeOf(fd_));
  ASSIGN_OR_RETURN(const std::string last, ReadAt(fd_, size - 1, 1));
  return last[0];
}

Result<> LogFile::Truncate(uint64_t size) const {
  ASSIGN_OR_RETURN(const Fd file, directory_->OpenFile(path_, OpenFor::kLogging));
  return TruncateTo(file, size);
}

}  // namespace headroom
