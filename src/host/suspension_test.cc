#include "host/suspension.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <thread>

namespace headroom {
namespace {

TEST(Suspension, ItsDescriptorNeverStaysReadable) {
  Suspension suspension;
  for (int round = 0; round < 2000; ++round) {
    std::thread asker([&] {
      for (int i = 0; i < 20; ++i) suspension.Request();
    });
    while (!suspension.Take()) {
    }
    asker.join();
    suspension.Take();
    pollfd event{.fd = suspension.fd(), .events = POLLIN};
    ASSERT_EQ(::poll(&event, 1, 0), 0);
  }
}

}  // namespace
}  // namespace headroom
