// Each kind of inner parallelism is a row of kKnobs. A tool's options are read in the order in
// which the tool reads them, from variables, arguments and the files that those name, and each
// count of threads is noted with the place where it could be changed. The last one wins. To narrow
// is to lower the counts where they stand, which keeps the tool from warning of a second one. Only
// a count that is in a file, or is the tool's default, has to be overridden by adding an option.
//
// Some threads are left out. Those of lld and mold add next to no memory. rustc has no option for
// its own, and its -C codegen-units changes the output, as does nvcc's --split-compile.
#include "toolchain/narrowing.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"
#include "toolchain/invocation.h"

namespace headroom {
namespace {

enum class Method : uint8_t {
  kOptions,  // Change the options.
  kMake,     // The tool runs its parts with make, so tell that.
  kNone,     // Any change would show in the output.
};

// One that ends in "=" has its value attached. Another has it in the next word, or attached if it
// is a number.
using Options = std::array<std::string_view, 8>;

struct Knob {
  bool (*is_for)(const Invocation& tool);
  Method method = Method::kOptions;
  Options options;       // The first is the one that we add to override the others.
  Options weak_options;  // They count only if none of the others is given.
  // If the tool uses every processor unless told otherwise, the option that we then add.
  std::string_view first_option;
  Options target_options;  // If any, there is a thread for each target at most.
  Options file_options;    // They name files of more options, as "@FILE" does.
  // Variables whose options come before the arguments, and after them.
  std::string_view first_variable;
  std::string_view last_variable;
};

bool IsLtoLink(const Invocation& tool, Family family) {
  return tool.links && tool.traits.lto &&
         (tool.family == family || tool.family == Family::kGccOrClang);
}

constexpr Knob kNvccKnob = {
    .is_for = [](auto& tool) { return tool.family == Family::kNvcc; },
    .options = {"--threads=", "--threads", "-t=", "-t"},
    .target_options = {"-gencode", "-gencode=", "--generate-code", "--generate-code=", "-arch",
                       "-arch=", "--gpu-architecture", "--gpu-architecture="},
    .file_options = {"-optf", "-optf=", "--options-file", "--options-file="},
    .first_variable = "NVCC_PREPEND_FLAGS",
    .last_variable = "NVCC_APPEND_FLAGS"};

// The first that is for a tool counts.
constexpr Knob kKnobs[] = {
    kNvccKnob,
    {.is_for =
         [](auto& tool) { return IsLtoLink(tool, Family::kClang) && tool.lto_mode == "thin"; },
     .options = {"-Wl,-plugin-opt=jobs=", "-flto-jobs=", "--thinlto-jobs=", "-plugin-opt=jobs=",
                 "--plugin-opt=jobs=", "jobs="},
     .weak_options = {"--threads="},
     .first_option = "-flto-jobs="},
    // A lower -flto would lose to a jobserver and, in GCC 12, to the value that the objects were
    // compiled with. And Clang, which `cc` may be, takes -flto=auto but no number.
    {.is_for = [](auto& tool) { return IsLtoLink(tool, Family::kGcc); },
     .method = Method::kMake,
     .options = {"-flto="}},
    // Clang hashes its options into a symbol's name. AMD's -parallel-jobs has not been tried.
    {.is_for = [](auto& tool) { return tool.family == Family::kClang && tool.offloads; },
     .method = Method::kNone,
     .options = {"--offload-jobs=", "-parallel-jobs="},
     .target_options = {"--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target="}},
};

// What the lines hold that are printed only because of a narrowing.
constexpr std::string_view kNarrowingWarnings[] = {
    "nvcc warning : incompatible redefinition for option 'threads'",
    " forced in submake: resetting jobserver mode",
};

// About as many as a recent toolkit has for these values of nvcc's -arch.
constexpr std::pair<std::string_view, int> kTargetGroups[] = {{"all", 12}, {"all-major", 5}};

constexpr int kMaxInclusions = 32;  // A file may name itself.

// A count of threads, and the change that would replace it.
struct Setting {
  int threads = 1;
  bool known = true;          // Or else the shell works it out.
  bool argument = false;      // A compiler cache hashes it.
  std::string_view variable;  // The inherited variable to change, or else the command.
  size_t offset = 0;
  size_t length = 0;  // Zero if an option has to be added.
  std::string before;
  std::string_view after;
};

std::string Inherited(const Surroundings& around, std::string_view name) {
  return around.variable ? around.variable(name) : "";
}

std::optional<std::string_view> AssignedValue(const Invocation& tool, std::string_view name) {
  std::optional<std::string_view> value;
  for (std::string_view assignment : tool.assignments) {
    if (TakeUntil(assignment, '=') == name) value = Unquoted(assignment);
  }
  return value;
}

// The value, if `words` begin with one of the `options`.
std::optional<std::string_view> ValueOfOption(Words words, const Options& options) {
  const std::string_view word = words[0];
  for (const std::string_view option : options) {
    if (option.empty()) break;
    if (!word.starts_with(option)) continue;
    const std::string_view rest = word.substr(option.size());
    if (option.ends_with('=') || ParseInteger<uint16_t>(rest)) return Unquoted(rest);
    if (rest.empty() && words.size() > 1) return words[1];
  }
  return std::nullopt;
}

class SettingReader {
 public:
  SettingReader(std::string_view command, const Invocation& tool, const Knob& knob,
                const Surroundings& around)
      : command_(command), tool_(tool), knob_(knob), around_(around) {
    ReadVariable(knob.first_variable);
    if (tool.words.size() > 1) {
      Read(tool.words.subspan(1), command.data(), Addition({}, tool.end - command.data(), " "));
    }
    const size_t before_last = settings_.size();
    const Setting last = ReadVariable(knob.last_variable);
    if (settings_.empty()) settings_ = std::move(weak_settings_);
    if (tool.words.empty() && settings_.size() == before_last) {
      NoteCount("$unseen", nullptr, last, settings_);  // A script has the arguments.
    } else if (settings_.empty() && !knob.first_option.empty()) {
      // At the front, so that it loses to any count that we could not see.
      const char* const front = tool.words[1].data() - (IsQuote(tool.words[1].data()[-1]) ? 1 : 0);
      settings_.push_back({.threads = Parallelism::kEveryProcessor,
                           .offset = static_cast<size_t>(front - command.data()),
                           .before = std::string(knob.first_option),
                           .after = " "});
    }
  }

  // In the order in which the tool reads them.
  const std::vector<Setting>& settings() const { return settings_; }

  Parallelism parallelism() const {
    Parallelism result{.threads = settings_.empty() ? 1 : settings_.back().threads};
    if (knob_.target_options[0].empty()) return result;
    result.parts = static_cast<int>(targets_.size());
    for (const auto& [group, count] : kTargetGroups) {
      if (targets_.contains(group)) result.parts = count;
    }
    return result;
  }

 private:
  Setting Addition(std::string_view variable, size_t offset, std::string_view space) const {
    return {.argument = true,
            .variable = variable,
            .offset = offset,
            .before = Concat(space, knob_.options[0])};
  }

  static std::vector<std::string_view> OptionsIn(std::string_view text) {
    return Split(text, " \t\r\n\"'\\");
  }

  // Returns how to add to it.
  Setting ReadVariable(std::string_view name) {
    if (name.empty()) return {};
    const std::optional<std::string_view> own = AssignedValue(tool_, name);
    const bool inherits = !own;
    const std::string inherited = inherits ? Inherited(around_, name) : "";
    const std::string_view value = inherits ? inherited : *own;
    const char* const start = inherits ? inherited.data() : command_.data();
    const size_t end = value.data() + value.size() - start;
    const bool takes_spaces = inherits || (end < command_.size() && IsQuote(command_[end]));
    Setting addition = Addition(inherits ? name : "", end,
                                value.empty()  ? ""
                                : takes_spaces ? " "
                                               : "\\ ");
    addition.argument = false;
    Read(OptionsIn(value), start, addition);
    return addition;
  }

  // `words` are views into the text at `start`. That is null for a text that we cannot change.
  void Read(Words words, const char* start, const Setting& addition) {
    const auto include = [&](const auto& source, std::string_view name) {
      if (source && ++inclusions_ <= kMaxInclusions) {
        Read(OptionsIn(source(name)), nullptr, addition);
      }
    };
    const auto read_file = [&](std::string_view path) {
      include(around_.read_file, Concat(path.starts_with('/') ? "" : tool_.folder, path));
    };
    for (; !words.empty(); words = words.subspan(1)) {
      const std::string_view word = words[0];
      if (word.starts_with("-Wl,")) {
        Read(Split(word.substr(4), ","), start, addition);
      } else if (word.starts_with('@')) {
        read_file(word.substr(1));
      } else if (word.starts_with('$')) {
        for (const std::string_view name : Split(word, "${}")) include(around_.variable, name);
      } else if (word.starts_with("-X") && word != "-Xlinker" && !Contains(word, "=")) {
        if (words.size() > 1) words = words.subspan(1);  // The next is for another program.
      } else if (const auto count = ValueOfOption(words, knob_.options)) {
        NoteCount(*count, start, addition, settings_);
      } else if (const auto weak_count = ValueOfOption(words, knob_.weak_options)) {
        NoteCount(*weak_count, start, addition, weak_settings_);
      } else if (const auto files = ValueOfOption(words, knob_.file_options)) {
        for (const std::string_view path : Split(*files, ",")) read_file(path);
      } else if (const auto targets = ValueOfOption(words, knob_.target_options)) {
        NoteTargets(*targets);
      }
    }
  }

  // "sm_80" or "gfx90a,gfx942". Of "arch=compute_80,code=[compute_80,sm_80]" only the first counts,
  // since all that code comes from one run of the compiler.
  void NoteTargets(std::string_view list) {
    if (const size_t at = list.find("arch="); at != std::string_view::npos) {
      list = list.substr(at, list.find(',', at) - at);
    }
    for (const auto name : Split(list, ",")) targets_.emplace(name.substr(name.find('_') + 1));
  }

  static void NoteCount(std::string_view value, const char* start, Setting setting,
                        std::vector<Setting>& settings) {
    const std::optional<uint16_t> number = ParseInteger<uint16_t>(value);
    setting.known = number || IsListed(value, "auto all jobserver");
    // The tool's own message about anything else must not be lost.
    if (!setting.known && !value.starts_with('$') && !value.starts_with('`')) return;
    setting.threads = number.value_or(Parallelism::kEveryProcessor);
    if (start != nullptr && setting.known) {
      setting.offset = value.data() - start;
      setting.length = value.size();
      setting.before.clear();
    }
    settings.push_back(std::move(setting));
  }

  std::string_view command_;
  const Invocation& tool_;
  const Knob& knob_;
  const Surroundings& around_;
  std::vector<Setting> settings_;
  std::vector<Setting> weak_settings_;
  std::set<std::string, std::less<>> targets_;
  int inclusions_ = 0;
};

const Knob* KnobOf(const Invocation& tool) {
  for (const Knob& knob : kKnobs) {
    if (tool.words.size() > 1 && knob.is_for(tool)) return &knob;
  }
  return nullptr;
}

// GCC runs `$MAKE -f FILE -jN`, and of two -j the last wins. Only a GCC that knows -flto=auto takes
// several words in MAKE, and other steps of the line might read it too. Any make can be made
// serial.
bool NarrowMake(const Invocation& tool, const Surroundings& around, bool only_step,
                Narrowing& narrowing) {
  const bool serial = narrowing.threads == 1 || tool.lto_mode != "auto" || !only_step;
  const std::string_view name = serial ? "GNUMAKEFLAGS" : "MAKE";
  const std::string own = Inherited(around, name);
  if (serial) narrowing.threads = 1;
  narrowing.variables.push_back(
      serial ? Concat(name, "=--eval=.NOTPARALLEL:", own.empty() ? "" : " ", own)
             : Concat(name, "=env sh -c 'exec \"$@\" -j", narrowing.threads, "' sh ",
                      own.empty() ? "make" : own));
  return !AssignedValue(tool, name);
}

}  // namespace

Parallelism ReadParallelism(std::string_view command, const Invocation& tool,
                            const Surroundings& around) {
  const Knob* const knob = KnobOf(tool);
  return knob ? SettingReader(command, tool, *knob, around).parallelism() : Parallelism();
}

std::optional<Narrowing> Narrow(std::string_view command, const Surroundings& around, int threads,
                                bool saw_nvcc) {
  Narrowing narrowing{.command = std::string(command), .threads = std::max(threads, 1)};
  const auto is_too_many = [&](const Setting& setting) {
    return setting.threads > narrowing.threads || setting.threads == Parallelism::kEveryProcessor;
  };
  int steps = 0;
  bool hides_nvcc = saw_nvcc;
  ReadInvocations(command, around, [&](const Invocation& tool) {
    ++steps;
    hides_nvcc = hides_nvcc && !tool.traits.nvcc;
  });

  // For each variable, and for the command, from the end backwards so that offsets stay true.
  std::map<std::string_view, std::map<size_t, Setting, std::greater<>>> changes;
  bool possible = true;
  ReadInvocations(command, around, [&](Invocation tool) {
    const Knob* const knob = hides_nvcc ? &kNvccKnob : KnobOf(tool);
    if (knob == nullptr) return;
    if (hides_nvcc) tool.words = {};  // A script's -t may mean anything.
    const std::vector<Setting> settings = SettingReader(command, tool, *knob, around).settings();
    if (settings.empty() || !is_too_many(settings.back())) return;
    if (!settings.back().known) narrowing.threads = 1;
    if (knob->method != Method::kOptions) {
      possible &= knob->method == Method::kMake && NarrowMake(tool, around, steps == 1, narrowing);
      return;
    }
    for (const Setting& setting : settings) {
      // A cache hashes a compiler's arguments, and its warning about two counts that differ.
      possible &=
          !tool.traits.cached || tool.traits.role == Role::kLink ||
          (!setting.argument && setting.length > 0 && setting.threads == settings[0].threads);
      if (is_too_many(setting) && (setting.length > 0 || &setting == &settings.back())) {
        changes[setting.variable].emplace(setting.offset, setting);
      }
    }
  });
  if (!possible || (changes.empty() && narrowing.variables.empty())) return std::nullopt;

  for (const auto& [variable, settings] : changes) {
    std::string text = variable.empty() ? std::string(command) : Inherited(around, variable);
    for (const auto& [offset, setting] : settings) {
      text.replace(offset, setting.length,
                   Concat(setting.before, narrowing.threads, setting.after));
    }
    if (variable.empty()) {
      narrowing.command = std::move(text);
    } else {
      narrowing.variables.push_back(Concat(variable, '=', text));
    }
  }
  return narrowing;
}

void DropNarrowingWarnings(std::string& output) {
  for (const std::string_view warning : kNarrowingWarnings) {
    for (size_t at = output.find(warning); at != std::string::npos; at = output.find(warning, at)) {
      const size_t end = output.find('\n', at);
      at = output.rfind('\n', at) + 1;
      output.erase(at, end == std::string::npos ? end : end + 1 - at);
    }
  }
}

bool IsTemporaryOf(std::string_view file_name, std::span<const int> pids) {
  constexpr std::string_view kPrefix = "tmpxft_";  // Then comes nvcc's pid, in eight hex digits.
  if (!file_name.starts_with(kPrefix)) return false;
  const std::optional<int> owner = ParseInteger<int>(file_name.substr(kPrefix.size(), 8), 16);
  return std::find(pids.begin(), pids.end(), owner) != pids.end();
}

}  // namespace headroom
