#pragma once

#include <pthread.h>

#include <functional>

namespace headroom {

// A thread with a stack of 256 KiB, in which every signal is blocked.
class Thread {
 public:
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() { Join(); }

  // False if the system refuses, as it does at the limit on processes.
  bool Start(std::function<void()> work);
  // Does nothing unless it was started.
  void Join();

 private:
  std::function<void()> work_;
  pthread_t thread_{};
  bool started_ = false;
};

// Asks that the calling thread get a core at once when it wakes, and in return keep it only
// briefly. It needs no privilege, and has an effect from Linux 6.12 on.
void WakePromptly();
// For a thread that only ever runs for a moment: it goes before all ordinary ones, if we have the
// right to ask that. Otherwise it wakes promptly, and this returns false.
bool WakeFirst();

}  // namespace headroom
