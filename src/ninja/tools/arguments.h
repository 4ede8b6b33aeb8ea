#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

struct ToolOption {
  char letter;  // Also the key in ToolArguments. A control character makes it long-only.
  const char* long_name = nullptr;
  bool takes_value = false;
};

struct ToolArguments {
  std::map<char, std::string> options;  // The last value of each; empty for a flag.
  std::vector<std::string> operands;

  bool Has(char letter) const { return options.contains(letter); }
  std::string ValueOr(char letter, std::string_view fallback) const;
};

// Reads a tool's arguments as getopt_long does. For -h or a bad option it prints `usage` and
// returns nullopt. `--help` exists if any other long option does.
std::optional<ToolArguments> ParseToolArguments(std::string_view tool,
                                                std::span<const std::string> arguments,
                                                const std::vector<ToolOption>& options,
                                                std::string_view usage);

}  // namespace headroom
