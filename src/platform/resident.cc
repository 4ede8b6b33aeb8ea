#include "platform/resident.h"

#include <link.h>
#include <sys/mman.h>

#include <array>
#include <cstddef>

#include "base/bytes.h"

namespace headroom {
namespace {

// Root has no RLIMIT_MEMLOCK, and a program that embeds us may have gigabytes of libraries.
constexpr Bytes kMostPinned = 16_MiB;

// Linux rounds the range out to whole pages.
Bytes Pin(const void* start, size_t size) {
  return ::mlock(start, size) == 0 ? Bytes(static_cast<int64_t>(size)) : Bytes();
}

// Deeper calls will use the stack that this frame is about to give back.
[[gnu::noinline]] Bytes PinStack() {
  std::array<char, size_t{64} * 1024> room{};
  return Pin(room.data(), room.size());
}

int PinSegments(dl_phdr_info* object, size_t /*size*/, void* context) {
  Bytes& total = *static_cast<Bytes*>(context);
  for (size_t i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD) continue;
    if (total + Bytes(static_cast<int64_t>(segment.p_memsz)) > kMostPinned) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* const start = reinterpret_cast<const void*>(object->dlpi_addr + segment.p_vaddr);
    total += Pin(start, segment.p_memsz);
  }
  return 0;
}

}  // namespace

void LockWatcherInMemory() {
  Bytes total = PinStack();
  ::dl_iterate_phdr(PinSegments, &total);  // The program itself comes first.
}

}  // namespace headroom
