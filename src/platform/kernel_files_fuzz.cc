#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/text.h"
#include "platform/cgroups.h"
#include "platform/proc_fs.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  std::string_view text(reinterpret_cast<const char*>(data), size);

  for (const Bytes used : {UnreclaimableV2(1_GiB, text), UnreclaimableV1(1_GiB, 64_MiB, text)}) {
    if (used < Bytes() || used > 1_GiB) std::abort();
  }
  if (ParseRefaults(text).value_or(0) < 0 || ParseMajorFaults(text).value_or(0) < 0) std::abort();
  if (ParseStallTime(text).value_or(0s) < 0s) std::abort();
  if (ParseMeminfo(text, "MemAvailable:").value_or(Bytes()) > Bytes::Unlimited()) std::abort();
  if (ParseProcessStat(text).value_or(ProcessStat{}).cpu_ticks < 0) std::abort();
  if (ParseResidentPages(text).value_or(ResidentPages{}).anonymous < 0) std::abort();

  const std::string_view memberships = TakeUntil(text, '|');
  const std::optional<CgroupPlace> place = LocateCgroup("memory", memberships, text);
  if (place && !place->directories.front().starts_with(place->directories.back())) std::abort();
  return 0;
}
