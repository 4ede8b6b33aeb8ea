// A small child process that the kernel kills before any other when memory runs out. Its death
// reveals a limit that cannot be read, and frees enough to stop the jobs in time.
#pragma once

#include <sys/types.h>

#include <memory>

#include "base/bytes.h"
#include "platform/fd.h"

namespace headroom {

class Fuse {
 public:
  // Null if no process can be started. It ends when this is destroyed, or when we die.
  static std::unique_ptr<Fuse> Start(Bytes size);
  Fuse(const Fuse&) = delete;
  ~Fuse();

  void WaitUntilFull() const;
  bool HasBlown() const;
  pid_t pid() const { return pid_; }
  const std::shared_ptr<const Fd>& end() const { return socket_; }  // Readable once it has blown.

 private:
  Fuse() = default;

  pid_t pid_ = 0;
  std::shared_ptr<const Fd> socket_;
  Fd filling_;
};

}  // namespace headroom
