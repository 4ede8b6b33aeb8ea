#include "ninja/store/build_log.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace headroom;  // NOLINT(google-build-using-namespace)
  const Result<Directory> unused = Directory::Open(".");
  BuildLog log(*unused, "unused");
  log.Parse({data, size});
  for (const LogEntry& entry : log.entries()) {
    if (log.Find(entry.output) != &entry) std::abort();
    const JobRecord record = entry.record().value_or(JobRecord());
    if (record.peak < Bytes() || record.threads < 0) std::abort();
  }
  return 0;
}
