#include "platform/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/text.h"

namespace headroom {
namespace {

// Beyond this, threads mostly contend in the kernel's path lookup.
constexpr size_t kMaxThreads = 16;
constexpr size_t kForcedThreads = 3;

size_t AllowedCpus() {
  cpu_set_t cpus;
  if (::sched_getaffinity(0, sizeof cpus, &cpus) != 0) return kMaxThreads;  // Too many to list.
  return static_cast<size_t>(CPU_COUNT(&cpus));
}

struct BatchQueue {
  size_t count;
  size_t batch_size;
  const std::function<void(size_t, size_t)>& work;
  std::atomic<size_t> next{0};

  static void* Drain(void* self) {
    auto& queue = *static_cast<BatchQueue*>(self);
    for (size_t first; (first = queue.next.fetch_add(queue.batch_size)) < queue.count;) {
      queue.work(first, std::min(first + queue.batch_size, queue.count));
    }
    return nullptr;
  }
};

}  // namespace

FastPaths FastPathsFromEnvironment() {
  const char* const variable = std::getenv("NINJA_FAST_PATHS");
  const std::string value(Trim(variable != nullptr ? variable : ""));
  if (::strcasecmp(value.c_str(), "off") == 0) return FastPaths::kOff;
  if (::strcasecmp(value.c_str(), "force") == 0) return FastPaths::kForced;
  return FastPaths::kAuto;
}

void ParallelFor(FastPaths fast_paths, size_t count, size_t batch_size,
                 const std::function<void(size_t, size_t)>& work) {
  size_t threads = 1;
  if (fast_paths == FastPaths::kForced) {
    threads = std::min(kForcedThreads, count);
    batch_size = std::min(batch_size, count / (2 * kForcedThreads) + 1);
  } else if (fast_paths == FastPaths::kAuto && count >= 2 * batch_size) {
    threads = std::min({AllowedCpus(), kMaxThreads, count / batch_size});
  }
  BatchQueue queue{count, batch_size, work};
  // Not std::thread: where a pids limit refuses a thread, we carry on with fewer.
  std::vector<pthread_t> helpers;
  for (pthread_t helper; helpers.size() + 1 < threads &&
                         ::pthread_create(&helper, nullptr, BatchQueue::Drain, &queue) == 0;) {
    helpers.push_back(helper);
  }
  BatchQueue::Drain(&queue);
  for (const pthread_t helper : helpers) ::pthread_join(helper, nullptr);
}

}  // namespace headroom
