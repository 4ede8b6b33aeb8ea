#include "platform/kernel_files.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "platform/kernel_file.h"

namespace headroom {
namespace {

Bytes StatBytes(std::string_view stat, std::string_view key) {
  return Bytes(FindNumber(stat, key).value_or(0));
}

// cgroup v1 has each count twice; the one named "total_" includes descendants.
std::optional<int64_t> FindCount(std::string_view stat, std::string_view total_key) {
  const std::optional<int64_t> total = FindNumber(stat, total_key);
  return total ? total : FindNumber(stat, total_key.substr(std::string_view("total_").size()));
}

}  // namespace

Bytes UnreclaimableV2(Bytes usage, std::string_view stat) {
  const Bytes reclaimable = StatBytes(stat, "active_file") + StatBytes(stat, "inactive_file") +
                            StatBytes(stat, "slab_reclaimable");
  // The statistics lag behind `usage`: the cache they list may already have been reclaimed.
  return std::max(usage - reclaimable, std::min(usage, StatBytes(stat, "anon")));
}

Bytes UnreclaimableV1(Bytes usage, Bytes kernel_usage, std::string_view stat) {
  const Bytes anonymous = StatBytes(stat, "total_rss");
  // v1 does not tell page tables and stacks from cached inodes, of which there can be gigabytes.
  const Bytes pinned_kernel = std::min(kernel_usage, 8_MiB + anonymous / 64);
  const Bytes reclaimable = StatBytes(stat, "total_active_file") +
                            StatBytes(stat, "total_inactive_file") + kernel_usage - pinned_kernel;
  return std::max(usage - reclaimable, std::min(usage, anonymous));
}

std::optional<int64_t> ParseRefaults(std::string_view stat) {
  const std::optional<int64_t> file = FindCount(stat, "total_workingset_refault_file");
  if (!file) return FindCount(stat, "total_workingset_refault");  // Before Linux 5.9.
  return *file + FindCount(stat, "total_workingset_refault_anon").value_or(0);
}

std::optional<int64_t> ParseMajorFaults(std::string_view stat) {
  return FindCount(stat, "total_pgmajfault");
}

std::optional<Seconds> ParseStallTime(std::string_view pressure) {
  std::string_view line = TakeUntil(pressure, '\n');
  if (!line.starts_with("some ")) return std::nullopt;
  line.remove_prefix(line.rfind('=') + 1);
  const std::optional<int64_t> total = TakeNumber(line);
  if (!total) return std::nullopt;
  return Seconds(static_cast<double>(*total) / 1e6);
}

std::optional<Bytes> ParseMeminfo(std::string_view meminfo, std::string_view key) {
  const std::optional<int64_t> kib = FindNumber(meminfo, key);
  if (!kib) return std::nullopt;
  return Bytes(std::min(*kib, Bytes::Unlimited().count() / 1024) * 1024);
}

std::optional<ProcessStat> ParseProcessStat(std::string_view text) {
  // The name, in parentheses, may hold anything: spaces, parentheses and line ends too.
  const size_t name_end = text.rfind(')');
  if (name_end == std::string_view::npos || name_end == 0) return std::nullopt;
  std::array<char, 16> name{};
  text.substr(0, name_end)
      .copy(name.data(), name.size() - 1, std::min(text.find('('), name_end - 1) + 1);
  text.remove_prefix(name_end + 1);
  const std::string_view state = TakeWord(text);

  std::array<int64_t, 25> field{};  // Numbered as in proc(5). Those we need are never negative.
  for (size_t i = 4; i < field.size(); ++i) {
    if (text.empty()) return std::nullopt;
    field[i] = TakeNumber(text).value_or(0);
  }
  constexpr int64_t kForkedWithoutExec = 0x40;
  return ProcessStat{.name = name,
                     .state = state[0],
                     .parent = static_cast<pid_t>(field[4]),
                     .group = static_cast<pid_t>(field[5]),
                     .session = static_cast<pid_t>(field[6]),
                     .forked = (field[9] & kForkedWithoutExec) != 0,
                     .threads = static_cast<int>(field[20]),
                     .faults = field[10] + field[12],
                     .cpu_ticks = field[14] + field[15] + field[16] + field[17],
                     .user_ticks = field[14] + field[16],
                     .start_ticks = field[22],
                     .resident_pages = field[24]};
}

std::optional<ResidentPages> ParseResidentPages(std::string_view statm) {
  TakeWord(statm);
  const std::optional<int64_t> resident = TakeNumber(statm);
  const std::optional<int64_t> shared = TakeNumber(statm);
  if (!resident || !shared) return std::nullopt;
  return ResidentPages{.anonymous = std::max<int64_t>(0, *resident - *shared), .mapped = *shared};
}

}  // namespace headroom
