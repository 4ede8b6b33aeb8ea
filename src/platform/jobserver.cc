#include "platform/jobserver.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tuple>

#include "base/text.h"

namespace headroom {
namespace {

std::optional<JobserverPipe> ParseDescriptorPair(std::string_view text) {
  const std::optional<int> read_fd = ParseInteger<int>(TakeUntil(text, ','));
  const std::optional<int> write_fd = ParseInteger<int>(text);
  if (!read_fd || !write_fd) return std::nullopt;
  return JobserverPipe{*read_fd, *write_fd};
}

// Make names its descriptors to every recipe but leaves them open only for some, so the numbers
// may by now belong to anything, our own files included. Those are all closed on exec.
bool IsInherited(const JobserverPipe& pipe) {
  struct stat read_end {};
  struct stat write_end {};
  return fcntl(pipe.read_fd, F_GETFD) == 0 && fcntl(pipe.write_fd, F_GETFD) == 0 &&
         fstat(pipe.read_fd, &read_end) == 0 && fstat(pipe.write_fd, &write_end) == 0 &&
         S_ISFIFO(read_end.st_mode) && read_end.st_dev == write_end.st_dev &&
         read_end.st_ino == write_end.st_ino;
}

// A pipe is opened afresh too, since making the inherited end non-blocking would change it for
// every other client as well.
std::string TokenPath(const JobserverAddress& address) {
  if (const auto* fifo = std::get_if<JobserverFifo>(&address)) return fifo->path;
  return Concat("/proc/self/fd/", std::get<JobserverPipe>(address).read_fd);
}

}  // namespace

std::optional<int> JobserverWidth(std::string_view makeflags) {
  std::optional<int> width;
  for (const std::string_view word : Split(makeflags, " \t")) {
    if (word == "--") break;  // Variables follow.
    if (word.starts_with("-j")) width = ParseInteger<int>(word.substr(2));
  }
  return width > 0 ? width : std::nullopt;
}

Result<std::optional<JobserverAddress>> FindJobserver(std::string_view makeflags) {
  std::optional<JobserverAddress> address;
  const std::vector<std::string_view> words = Split(makeflags, " \t");
  const bool dry_run = !words.empty() && !words[0].starts_with('-') && Contains(words[0], "n");
  if (dry_run) return address;

  bool is_semaphore = false;
  for (std::string_view value : words) {
    const std::string_view option = TakeUntil(value, '=');
    const bool is_auth = option == "--jobserver-auth";
    if (!is_auth && option != "--jobserver-fds") continue;
    address.reset();
    is_semaphore = false;
    if (const std::optional<JobserverPipe> pipe = ParseDescriptorPair(value)) {
      if (pipe->read_fd >= 0 && pipe->write_fd >= 0) address = *pipe;
    } else if (!is_auth) {
      return Error{Concat("Invalid file descriptor pair [", value, "]")};
    } else if (value.starts_with("fifo:")) {
      address = JobserverFifo{std::string(value.substr(strlen("fifo:")))};
    } else {
      is_semaphore = true;
    }
  }

  if (is_semaphore) return Error{"Semaphore mode is not supported on Posix!"};
  const auto* pipe = address ? std::get_if<JobserverPipe>(&*address) : nullptr;
  if (pipe != nullptr && !IsInherited(*pipe)) {
    return Error{"Its pipe was not passed on; start the make recipe with '+'"};
  }
  return address;
}

Result<Jobserver> Jobserver::Connect(const JobserverAddress& address) {
  const std::string path = TokenPath(address);
  if (path.empty()) return Error{"Empty fifo path"};
  Fd read(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY));
  if (!read.valid()) return Error{Concat("Error opening fifo for reading: ", strerror(errno))};
  struct stat status {};
  // A jobserver for a whole system, such as Gentoo's steve, is a device.
  if (fstat(read.get(), &status) != 0 || !(S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))) {
    return Error{Concat("Not a fifo path: ", path)};
  }
  Fd write(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!write.valid()) return Error{Concat("Error opening fifo for writing: ", strerror(errno))};
  return Jobserver(std::move(read), std::move(write));
}

Jobserver::Jobserver(Jobserver&& other) noexcept
    : read_(std::move(other.read_)),
      write_(std::move(other.write_)),
      tokens_(std::exchange(other.tokens_, {})) {}

bool Jobserver::GrowTo(size_t jobs) {
  while (tokens_.size() + 1 < jobs) {
    char token = 0;
    if (read(read_.get(), &token, 1) != 1) return false;
    tokens_ += token;
  }
  return true;
}

void Jobserver::ShrinkTo(size_t jobs) {
  while (!tokens_.empty() && tokens_.size() + 1 > jobs) {
    // The pipe held this byte before, and we keep a reader open, so the write cannot fail.
    std::ignore = write(write_.get(), &tokens_.back(), 1);
    tokens_.pop_back();
  }
}

}  // namespace headroom
