#include "cli/memory_options.h"

#include <algorithm>
#include <cstdlib>

#include "base/bytes.h"
#include "base/text.h"
#include "host/child_settings.h"
#include "platform/program.h"

namespace headroom {
namespace {

struct Setting {
  Setting(const std::optional<std::string>& flag_value, const char* flag, const char* variable)
      : origin(flag_value ? flag : variable) {
    const char* const text = flag_value ? flag_value->c_str() : getenv(variable);
    if (text != nullptr) value = Trim(text);
  }

  bool IsAnyOf(std::initializer_list<const char*> words) const {
    return std::any_of(words.begin(), words.end(),
                       [this](const char* word) { return Lowercase(value) == word; });
  }

  Error Invalid(std::string_view why) const {
    return {Concat("invalid ", origin, ": ", why), /*fatal=*/true};
  }

  Result<MemoryAmount> Amount(std::string_view text) const {
    const Result<Quota> quota = ParseQuota(text);
    if (!quota.ok()) return Invalid(quota.error().message);
    return MemoryAmount{quota->size.count(), quota->share};
  }

  std::string origin;
  std::string value;
};

Result<std::vector<PoolMemory>> ParsePoolMemory(const Setting& setting) {
  std::vector<PoolMemory> pools;
  for (const std::string_view item : Split(setting.value, ",")) {
    if (Trim(item).empty()) continue;
    std::string_view size = item;
    const std::string_view name = Trim(TakeUntil(size, '='));
    if (name.empty() || Trim(size).empty()) {
      return setting.Invalid(Concat("'", Trim(item), "' is not POOL=SIZE, as in link=8G"));
    }
    ASSIGN_OR_RETURN(const MemoryAmount amount, setting.Amount(size));
    std::erase_if(pools, [name](const PoolMemory& earlier) { return earlier.pool == name; });
    pools.push_back({std::string(name), amount, setting.origin});
  }
  return pools;
}

// A whole number above zero, or else zero.
int64_t SlurmNumber(const char* variable) {
  const char* const text = getenv(variable);
  return text != nullptr ? ParseInteger<uint32_t>(Trim(text)).value_or(0) : 0;
}

// Slurm may enforce a job's memory by polling, so that no cgroup shows the limit. It then counts
// more than our jobs: their code, ninja, and whatever runs ninja.
void TakeBudgetFromSlurm(MemorySettings& settings) {
  constexpr int kPercentForJobs = 90;
  std::string_view variable = "SLURM_MEM_PER_NODE";
  auto mebibytes = static_cast<double>(SlurmNumber("SLURM_MEM_PER_NODE"));
  if (mebibytes == 0) {
    variable = "SLURM_MEM_PER_CPU";
    mebibytes = static_cast<double>(SlurmNumber("SLURM_MEM_PER_CPU")) *
                static_cast<double>(SlurmNumber("SLURM_CPUS_ON_NODE"));
  }
  if (mebibytes == 0 || mebibytes >= Bytes::Unlimited() / 1_MiB) return;
  settings.budget.bytes = (1_MiB * (mebibytes * kPercentForJobs / 100)).count();
  settings.budget_origin = Concat(kPercentForJobs, "% of Slurm's allocation, by ", variable);
}

}  // namespace

Result<MemorySettings> ReadMemorySettings(const MemoryFlags& flags) {
  MemorySettings settings{.explain = flags.explain};

  const Setting budget(flags.budget, "--memory", kMemoryVariable);
  settings.enabled = !budget.IsAnyOf({"off"});
  // Kubernetes' downward API gives 0 for a resource that the pod does not set.
  if (budget.value.empty() || (!flags.budget && budget.value == "0")) {
    TakeBudgetFromSlurm(settings);
  } else if (settings.enabled) {
    ASSIGN_OR_RETURN(settings.budget, budget.Amount(budget.value));
    settings.budget_origin = budget.origin;
  }

  ASSIGN_OR_RETURN(settings.pools,
                   ParsePoolMemory(Setting(flags.pools, "--pool-memory", kPoolsVariable)));
  ASSIGN_OR_RETURN(const auto outer, ParsePoolMemory(Setting({}, "", kOuterPoolsVariable)));
  for (PoolMemory pool : outer) {
    pool.may_be_absent = true;
    settings.pools.insert(settings.pools.begin(), std::move(pool));  // Later ones win.
  }
  settings.profile = Setting(flags.profile, "--memory-profile", kProfileVariable).value;

  const Setting isolate(flags.isolate, "--memory-isolate", kIsolateVariable);
  settings.isolate = isolate.IsAnyOf({"1", "on", "yes", "true"});
  if (!settings.isolate && !isolate.IsAnyOf({"", "0", "off", "no", "false"})) {
    return isolate.Invalid(Concat("'", isolate.value, "' is neither on nor off"));
  }

  const Setting spill(flags.spill, "--memory-spill", kSpillVariable);
  settings.spill = !spill.IsAnyOf({"0", "off", "no", "false"});
  if (settings.spill && !spill.IsAnyOf({"1", "on", "yes", "true"})) {
    settings.spill_folder = spill.value;
  }
  // No shell expands it after the equals sign.
  if (const char* const home = getenv("HOME");
      home != nullptr && (spill.value + '/').starts_with("~/")) {
    settings.spill_folder.replace(0, 1, home);
  }
  return settings;
}

}  // namespace headroom
