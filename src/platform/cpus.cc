#include "platform/cpus.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "platform/cgroups.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

double CpusInAffinityMask() {
  std::array<cpu_set_t, 8> mask{};  // One set holds 1024; kernels are built for up to 8192.
  if (::sched_getaffinity(0, sizeof mask, mask.data()) == 0) {
    return CPU_COUNT_S(sizeof mask, mask.data());
  }
  return std::max(1.0, static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN)));
}

// "QUOTA PERIOD", in microseconds.
std::string ReadCpuQuota(const std::string& directory, bool v2) {
  if (v2) return KernelFile(directory + "/cpu.max").ReadAll();
  return KernelFile(directory + "/cpu.cfs_quota_us").ReadAll() + ' ' +
         KernelFile(directory + "/cpu.cfs_period_us").ReadAll();
}

}  // namespace

double UsableCpus(const std::string& root) {
  double cpus = CpusInAffinityMask();
  const CgroupPlace place = FindCgroup("cpu", root).value_or(CgroupPlace{});
  for (const std::string& directory : place.directories) {
    const std::string text = ReadCpuQuota(directory, place.v2);
    std::string_view rest = text;
    const auto quota = static_cast<double>(TakeNumber(rest).value_or(0));
    const auto period = static_cast<double>(TakeNumber(rest).value_or(0));
    if (quota > 0 && period > 0) cpus = std::min(cpus, quota / period);
  }
  return cpus;
}

}  // namespace headroom
