#include "host/child_settings.h"

#include "base/path.h"
#include "base/text.h"
#include "platform/directory.h"
#include "platform/program.h"

namespace headroom {
namespace {

std::string SpelledAmount(const MemoryAmount& amount) {
  if (amount.bytes > 0) return Concat(amount.bytes, 'B');
  return amount.share > 0 ? Concat(Fixed(amount.share * 100, 6), '%') : "";
}

std::string SpelledPools(const std::vector<PoolMemory>& pools) {
  std::string text;
  for (const PoolMemory& pool : pools) {
    const std::string amount = SpelledAmount(pool.amount);
    if (!amount.empty()) text += Concat(text.empty() ? "" : ",", pool.pool, '=', amount);
  }
  return text;
}

std::string PathFrom(std::string_view folder, const std::string& path) {
  return path.empty() || path.starts_with('/') ? path : JoinPath(folder, path);
}

// A pipe cannot be read twice, and a name such as /dev/stdin means another file to each process.
std::string LastingProfile(const std::string& path) {
  if (path.empty()) return path;
  const Result<Fd> file = OpenAt(kNoDirectory, path, OpenFor::kPeeking);
  const Result<FileInfo> info = file.ok() ? InfoOf(*file) : file.error();
  if (!info.ok() || !info->IsRegular() || !HasName(*file)) return "";
  const std::string real = AbsolutePathOf(*file);
  return real.empty() ? path : real;
}

}  // namespace

std::vector<std::string> VariablesForChildren(const MemorySettings& settings,
                                              std::string_view folder) {
  std::vector<std::string> variables;
  const auto pass = [&](const char* name, std::string_view value) {
    if (value != OwnVariable(name)) variables.push_back(Concat(name, '=', value));
  };
  if (!settings.enabled) {
    pass(kMemoryVariable, "off");
  } else if (settings.budget_origin != kMemoryVariable) {
    pass(kMemoryVariable, SpelledAmount(settings.budget));
  }
  pass(kPoolsVariable, "");  // It would be an error where the manifest lacks the pool.
  pass(kOuterPoolsVariable, SpelledPools(settings.pools));
  pass(kProfileVariable, LastingProfile(PathFrom(folder, settings.profile)));
  pass(kIsolateVariable, settings.isolate ? "on" : "");
  pass(kSpillVariable, settings.spill ? PathFrom(folder, settings.spill_folder) : "off");
  return variables;
}

}  // namespace headroom
