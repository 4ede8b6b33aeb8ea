#include "memory/resident.h"

#include <link.h>
#include <sys/mman.h>

#include <array>
#include <cstddef>

namespace headroom {
namespace {

// Linux rounds the range out to whole pages.
Bytes Pin(const void* start, size_t size) {
  return ::mlock(start, size) == 0 ? Bytes(static_cast<int64_t>(size)) : Bytes();
}

// Deeper calls will use the stack that this frame is about to give back.
[[gnu::noinline]] Bytes PinStack() {
  std::array<char, size_t{64} * 1024> room{};
  return Pin(room.data(), room.size());
}

int PinSegments(dl_phdr_info* object, size_t /*size*/, void* total) {
  for (size_t i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* const start = reinterpret_cast<const void*>(object->dlpi_addr + segment.p_vaddr);
    *static_cast<Bytes*>(total) += Pin(start, segment.p_memsz);
  }
  return 0;
}

}  // namespace

Bytes LockWatcherInMemory() {
  Bytes total = PinStack();
  ::dl_iterate_phdr(PinSegments, &total);  // The program itself comes first.
  return total;
}

}  // namespace headroom
