#include <cstdint>
#include <cstdlib>

#include "sizes/profile.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using headroom::Profile;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (const auto profile = Profile::Parse(text, "fuzz"); profile.ok()) profile->Format();
  std::string trouble;
  Profile::Salvage(text, "fuzz", trouble).Find({"/b", text.substr(text.rfind(' ') + 1)});

  // Whatever a job is called, its exported line finds it again.
  if (text.empty()) return 0;
  const headroom::JobIdentity job{.build_directory = "/tmp/b", .output = text, .input = "/s/a.cc"};
  Profile exported;
  exported.Add(Profile::NameOf(job), {.peak = headroom::Bytes(1 << 30)});
  const auto imported = Profile::Parse(exported.Format(), "fuzz");
  if (!imported.ok() || !imported->Find(job)) std::abort();
  return 0;
}
