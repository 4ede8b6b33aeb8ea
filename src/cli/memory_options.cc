#include "cli/memory_options.h"

#include <algorithm>
#include <cstdlib>

#include "base/bytes.h"
#include "base/text.h"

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

}  // namespace

Result<MemorySettings> ReadMemorySettings(const MemoryFlags& flags) {
  MemorySettings settings{.explain = flags.explain};

  const Setting budget(flags.budget, "--memory", "NINJA_MEMORY");
  settings.enabled = !budget.IsAnyOf({"off"});
  if (settings.enabled && !budget.value.empty()) {
    ASSIGN_OR_RETURN(settings.budget, budget.Amount(budget.value));
    settings.budget_origin = budget.origin;
  }

  ASSIGN_OR_RETURN(settings.pools,
                   ParsePoolMemory(Setting(flags.pools, "--pool-memory", "NINJA_POOL_MEMORY")));
  settings.profile = Setting(flags.profile, "--memory-profile", "NINJA_MEMORY_PROFILE").value;

  const Setting isolate(flags.isolate, "--memory-isolate", "NINJA_MEMORY_ISOLATE");
  settings.isolate = isolate.IsAnyOf({"1", "on", "yes", "true"});
  if (!settings.isolate && !isolate.IsAnyOf({"", "0", "off", "no", "false"})) {
    return isolate.Invalid(Concat("'", isolate.value, "' is neither on nor off"));
  }
  return settings;
}

}  // namespace headroom
