#include "ninja/store/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <tuple>

namespace headroom {

Result<> LogFile::Open() {
  if (is_open()) return {};
  ASSIGN_OR_RETURN(fd_, directory_->OpenFile(path_, O_RDWR | O_CREAT | O_APPEND));
  if (::lseek(fd_.get(), 0, SEEK_END) != 0) return {};
  Result<> written = Write(header_);
  if (!written.ok()) Close();
  return written;
}

Result<> LogFile::Append(std::string_view records) {
  RETURN_IF_ERROR(Open());
  return Write(records);
}

Result<> LogFile::Write(std::string_view bytes) {
  const off_t old_size = ::lseek(fd_.get(), 0, SEEK_END);
  Result<> written = WriteAll(fd_.get(), bytes);
  // Should this fail too, the next reader cuts the torn record off.
  if (!written.ok() && old_size >= 0) std::ignore = ::ftruncate(fd_.get(), old_size);
  return written;
}

bool LogFile::IsOrphaned() const {
  struct stat status;
  return is_open() && (::fstat(fd_.get(), &status) != 0 || status.st_nlink == 0);
}

Result<char> LogFile::LastByte() const {
  char byte = 0;
  if (::pread(fd_.get(), &byte, 1, ::lseek(fd_.get(), 0, SEEK_END) - 1) < 0) {
    return Error{ErrnoText()};
  }
  return byte;
}

Result<> LogFile::Truncate(uint64_t size) const {
  ASSIGN_OR_RETURN(const Fd file, directory_->OpenFile(path_, O_WRONLY));
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) return Error{ErrnoText()};
  return {};
}

}  // namespace headroom
