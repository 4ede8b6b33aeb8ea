#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/result.h"
#include "platform/fd.h"

namespace headroom {

// Where a GNU make jobserver keeps its tokens.
struct JobserverFifo {  // GNU make 4.4 and later.
  std::string path;
};
struct JobserverPipe {  // Earlier versions: two descriptors that we inherit.
  int read_fd;
  int write_fd;
};
using JobserverAddress = std::variant<JobserverFifo, JobserverPipe>;

// The jobserver that a value of MAKEFLAGS offers, if any; an error if it is one we cannot use.
Result<std::optional<JobserverAddress>> FindJobserver(std::string_view makeflags);

// How many slots a value of MAKEFLAGS says that its jobserver has, if it says.
std::optional<int> JobserverWidth(std::string_view makeflags);

// A client of a jobserver. It owns one slot from birth, and takes a token for each further one.
class Jobserver {
 public:
  static Result<Jobserver> Connect(const JobserverAddress& address);
  Jobserver(Jobserver&& other) noexcept;
  ~Jobserver() { ShrinkTo(0); }

  // Whether `jobs` jobs may run at once, taking the tokens that requires. Never waits.
  bool GrowTo(size_t jobs);

  // Gives back every token that `jobs` jobs do not need.
  void ShrinkTo(size_t jobs);

  // Becomes readable when a token may be free.
  int fd() const { return read_.get(); }

 private:
  Jobserver(Fd read, Fd write) : read_(std::move(read)), write_(std::move(write)) {}

  Fd read_;
  Fd write_;
  std::string tokens_;  // The server may tell tokens apart, so the same bytes must go back.
};

}  // namespace headroom
