// A small child process that the kernel kills before any other when memory runs out. Its death
// reveals a limit that cannot be read, and frees enough to stop the jobs in time.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>

#include "base/bytes.h"
#include "platform/fd.h"
#include "platform/thread.h"

namespace headroom {

class Fuse {
 public:
  // Null if the system refuses. It ends when this is destroyed, or when we die. If it is killed
  // before, `on_blow` is called in a thread of its own.
  static std::unique_ptr<Fuse> Start(Bytes size, std::function<void()> on_blow);
  Fuse(const Fuse&) = delete;
  ~Fuse();

  void WaitUntilFull() const;
  bool has_blown() const { return is_over_; }
  pid_t pid() const { return pid_; }

 private:
  Fuse() = default;
  void Watch(const std::function<void()>& on_blow);

  pid_t pid_ = 0;
  Fd leash_;    // The child ends when this is closed.
  Fd filling_;  // The child closes the other end when it is full.
  // The child holds it. The kernel hands it on before it frees the child's memory, and closes
  // descriptors only after, when the jobs may have taken that memory already.
  pthread_mutex_t* life_ = nullptr;
  std::atomic<bool> is_over_ = false;
  Thread watcher_;
};

}  // namespace headroom
