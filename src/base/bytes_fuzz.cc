#include <cstdint>
#include <cstdlib>

#include "base/bytes.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using headroom::Bytes;
  const auto quota = headroom::ParseQuota({reinterpret_cast<const char*>(data), size});
  if (!quota.ok()) return 0;
  const Bytes amount = quota->Of(Bytes::Unlimited());
  if (amount < Bytes() || amount > Bytes::Unlimited()) std::abort();
  return 0;
}
