#include "ninja/tools/arguments.h"

#include <getopt.h>

#include "ninja/tools/messages.h"

namespace headroom {

std::string ToolArguments::ValueOr(char letter, std::string_view fallback) const {
  return Has(letter) ? options.at(letter) : std::string(fallback);
}

std::optional<ToolArguments> ParseToolArguments(std::string_view tool,
                                                std::span<const std::string> arguments,
                                                const std::vector<ToolOption>& options,
                                                std::string_view usage) {
  std::string letters = "h";
  std::vector<option> long_options;
  for (const auto& [letter, long_name, takes_value] : options) {
    if (letter > ' ') (letters += letter) += takes_value ? ":" : "";
    if (long_name == nullptr) continue;
    long_options.push_back(
        {long_name, takes_value ? required_argument : no_argument, nullptr, letter});
  }
  if (!long_options.empty()) {
    long_options.insert(long_options.end(), {{"help", no_argument, nullptr, 'h'}, {}});
  }

  std::vector<std::string> words = {std::string(tool)};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const int count = static_cast<int>(words.size());
  std::vector<char*> argv(words.size() + 1);
  for (int i = 0; i < count; ++i) argv[i] = words[i].data();

  ToolArguments parsed;
  optind = 0;  // Forgets the parse of the main command line.
  for (;;) {
    const int letter = getopt_long(count, argv.data(), letters.c_str(),
                                   long_options.empty() ? nullptr : long_options.data(), nullptr);
    if (letter == -1) break;
    if (letter == 'h' || letter == '?') {
      Print(usage);
      return std::nullopt;
    }
    parsed.options[static_cast<char>(letter)] = optarg != nullptr ? optarg : "";
  }
  parsed.operands.assign(argv.begin() + optind, argv.begin() + count);
  return parsed;
}

}  // namespace headroom
