// Each kind of inner parallelism is a row of kKnobs. A tool's options are read in the order in
// which the tool reads them, from variables, arguments and the files that those name, and each
// count of threads is noted with the place where it could be changed. The last one wins. To narrow
// is to lower the counts where they stand, which keeps the tool from warning of a second one. Only
// a count that is in a file, or is the tool's default, has to be overridden by adding an option.
#include "toolchain/narrowing.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "toolchain/invocation.h"

namespace headroom {
namespace {

// In lists of options, one that ends in "=" has its value attached. Another has it in the next
// word, or attached if it is a number.
struct Knob {
  bool (*is_for)(const Invocation& tool);
  std::string_view options;       // The first is the one that we add.
  std::string_view weak_options;  // They count only if none of the others is given.
  int by_default = 1;
  std::string_view target_options;  // If any, there is a thread for each target at most.
  std::string_view file_options;    // They name files of more options, as "@FILE" does.
  // Variables whose options come before the arguments, and after them.
  std::string_view first_variable;
  std::string_view last_variable;
};

bool IsLtoLink(const Invocation& tool, Family family) {
  return tool.links && tool.traits.lto &&
         (tool.family == family || tool.family == Family::kGccOrClang);
}

constexpr Knob kNvccKnob = {
    .is_for = [](const Invocation& tool) { return tool.family == Family::kNvcc; },
    .options = "--threads= --threads -t= -t",
    .target_options =
        "-gencode -gencode= --generate-code --generate-code= -arch -arch= "
        "--gpu-architecture --gpu-architecture=",
    .file_options = "-optf -optf= --options-file --options-file=",
    .first_variable = "NVCC_PREPEND_FLAGS",
    .last_variable = "NVCC_APPEND_FLAGS"};

// The first that is for a tool counts.
constexpr Knob kKnobs[] = {
    kNvccKnob,
    {.is_for =
         [](auto& tool) { return IsLtoLink(tool, Family::kClang) && tool.lto_mode == "thin"; },
     .options = "-Wl,-plugin-opt=jobs= -flto-jobs= --thinlto-jobs= -plugin-opt=jobs= "
                "--plugin-opt=jobs= jobs=",
     .weak_options = "--threads=",
     .by_default = Parallelism::kEveryProcessor},
    {.is_for =
         [](auto& tool) {
           return IsLtoLink(tool, Family::kGcc) &&
                  (tool.family == Family::kGcc || ParseInteger<int>(tool.lto_mode));
         },
     .options = "-flto="},
};

// Lines that begin so are said only because of a narrowing.
constexpr std::string_view kNarrowingWarnings[] = {
    "nvcc warning : incompatible redefinition for option 'threads'",
    "lto-wrapper: warning: using serial compilation of ",
    "lto-wrapper: note: see the ",
};

// About as many as a recent toolkit has for these values of nvcc's -arch.
constexpr std::pair<std::string_view, int> kTargetGroups[] = {{"all", 12}, {"all-major", 5}};

constexpr int kMaxFileNesting = 4;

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

// The value, if `words` begin with one of the `options`.
std::optional<std::string_view> ValueOfOption(Words words, std::string_view options) {
  const std::string_view word = words[0];
  if (IsListed(word, options)) return words.size() > 1 ? words[1] : "";
  if (const size_t equals = word.rfind('='); equals != std::string_view::npos) {
    for (const size_t end : {word.find('=') + 1, equals + 1}) {
      if (IsListed(word.substr(0, end), options)) return Unquoted(word.substr(end));
    }
  }
  const bool attached = word.size() > 2 && ParseInteger<uint16_t>(word.substr(2));
  if (attached && IsListed(word.substr(0, 2), options)) return word.substr(2);
  return std::nullopt;
}

class SettingReader {
 public:
  SettingReader(std::string_view command, const Invocation& tool, const Knob& knob,
                const Surroundings& around)
      : command_(command), tool_(tool), knob_(knob), around_(around) {
    ReadVariable(knob.first_variable);
    if (tool.words.size() > 1) {
      Read(tool.words.subspan(1), command.data(), Addition({}, tool.end - command.data(), " "), 0);
    }
    ReadVariable(knob.last_variable);
    if (settings_.empty()) settings_ = std::move(weak_settings_);
    if (settings_.empty() && knob.by_default != 1) {
      // At the front, so that it loses to any count that we could not see.
      const char* const front = tool.words[1].data() - (IsQuote(tool.words[1].data()[-1]) ? 1 : 0);
      settings_.push_back(Addition({}, front - command.data(), ""));
      settings_.back().threads = knob.by_default;
      settings_.back().after = " ";
    }
  }

  // In the order in which the tool reads them.
  const std::vector<Setting>& settings() const { return settings_; }
  // What would come after all that the tool reads, if it has a variable for that.
  const Setting& last_word() const { return last_word_; }

  Parallelism parallelism() const {
    Parallelism result{.threads = settings_.empty() ? 1 : settings_.back().threads};
    if (knob_.target_options.empty()) return result;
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
            .before = Concat(space, knob_.options.substr(0, knob_.options.find(' ')))};
  }

  static std::vector<std::string_view> OptionsIn(std::string_view text) {
    return Split(text, " \t\r\n\"'\\");
  }

  void ReadVariable(std::string_view name) {
    if (name.empty()) return;
    const auto own =
        std::find_if(tool_.assignments.rbegin(), tool_.assignments.rend(),
                     [&](std::string_view word) { return TakeUntil(word, '=') == name; });
    const bool inherits = own == tool_.assignments.rend();
    const std::string inherited = inherits ? Inherited(around_, name) : "";
    const std::string_view value = inherits ? inherited : Unquoted(own->substr(name.size() + 1));
    const char* const start = inherits ? inherited.data() : command_.data();
    const size_t end = value.data() + value.size() - start;
    const bool takes_spaces = inherits || (end < command_.size() && IsQuote(command_[end]));
    last_word_ = Addition(inherits ? name : "", end,
                          value.empty()  ? ""
                          : takes_spaces ? " "
                                         : "\\ ");
    last_word_.argument = false;
    Read(OptionsIn(value), start, last_word_, 0);
  }

  // `words` are views into the text at `start`, or at some `depth` come from a file that it names.
  void Read(Words words, const char* start, const Setting& addition, int depth) {
    const auto read_more = [&](const std::string& text) {
      if (depth < kMaxFileNesting) Read(OptionsIn(text), nullptr, addition, depth + 1);
    };
    const auto read_file = [&](std::string_view path) {
      if (!around_.read_file) return;
      read_more(around_.read_file(Concat(path.starts_with('/') ? "" : tool_.folder, path)));
    };
    for (; !words.empty(); words = words.subspan(1)) {
      const std::string_view word = words[0];
      if (word.starts_with("-Wl,")) {
        Read(Split(word.substr(4), ","), start, addition, depth);
      } else if (word.starts_with('@')) {
        read_file(word.substr(1));
      } else if (word.starts_with('$')) {
        for (const std::string_view name : Split(word, "${}")) read_more(Inherited(around_, name));
      } else if (IsListed(word, "-Xcompiler -Xptxas -Xnvlink") && words.size() > 1) {
        words = words.subspan(1);
      } else if (word.size() < 2 || (word[0] != '-' && word[0] != 'j') || word[1] == 'I' ||
                 word[1] == 'D') {
        continue;  // Most are files, folders of headers and macros.
      } else if (const auto count = ValueOfOption(words, knob_.options)) {
        NoteCount(*count, start, addition, settings_);
      } else if (const auto weak_count = ValueOfOption(words, knob_.weak_options)) {
        NoteCount(*weak_count, start, addition, weak_settings_);
      } else if (const auto files = ValueOfOption(words, knob_.file_options)) {
        for (const std::string_view path : Split(*files, ",")) read_file(path);
      } else if (auto target = ValueOfOption(words, knob_.target_options)) {
        // Machine code and PTX for one architecture come from one run of the compiler.
        if (const size_t at = target->find("arch="); at != std::string_view::npos) {
          target->remove_prefix(at + 5);
        }
        const std::string_view name = TakeUntil(*target, ',');
        targets_.emplace(name.substr(name.find('_') + 1));
      }
    }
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
  Setting last_word_;
  std::set<std::string, std::less<>> targets_;
};

const Knob* KnobOf(const Invocation& tool) {
  for (const Knob& knob : kKnobs) {
    if (tool.words.size() > 1 && knob.is_for(tool)) return &knob;
  }
  return nullptr;
}

}  // namespace

Parallelism ReadParallelism(std::string_view command, const Invocation& tool,
                            const Surroundings& around) {
  const Knob* const knob = KnobOf(tool);
  return knob ? SettingReader(command, tool, *knob, around).parallelism() : Parallelism();
}

std::optional<Narrowing> Narrow(std::string_view command, const Surroundings& around, int threads,
                                bool saw_nvcc) {
  threads = std::max(threads, 1);
  const auto is_too_many = [&](const Setting& setting) {
    return setting.threads > threads || setting.threads == Parallelism::kEveryProcessor;
  };
  // For each variable, and for the command, from the end backwards so that offsets stay true.
  std::map<std::string_view, std::map<size_t, Setting, std::greater<>>> changes;
  bool harmless = true;
  ReadInvocations(command, around, [&](const Invocation& tool) {
    const bool hides_nvcc = saw_nvcc && !tool.traits.nvcc && tool.family == Family::kOwn;
    const Knob* const knob = hides_nvcc ? &kNvccKnob : KnobOf(tool);
    if (knob == nullptr) return;
    Invocation seen = tool;
    if (hides_nvcc) seen.words = {};  // A script's -t may mean anything.
    const SettingReader reader(command, seen, *knob, around);
    std::vector<Setting> settings = reader.settings();
    if (hides_nvcc && SettingReader(command, seen,
                                    Knob{.options = knob->options,
                                         .file_options = knob->file_options,
                                         .last_variable = knob->last_variable},
                                    around)
                          .settings()
                          .empty()) {
      settings.push_back(reader.last_word());
      settings.back().threads = Parallelism::kEveryProcessor;
      settings.back().known = false;
    }
    if (settings.empty() || !is_too_many(settings.back())) return;
    for (const Setting& setting : settings) {
      // ccache hashes the arguments, and any warning about two counts that differ.
      if (tool.traits.cached && tool.traits.role != Role::kLink &&
          (setting.argument || setting.length == 0 || setting.threads != settings[0].threads)) {
        harmless = false;
      }
      if (is_too_many(setting) && (setting.length > 0 || &setting == &settings.back())) {
        changes[setting.variable].emplace(setting.offset, setting);
      }
    }
  });
  if (!harmless || changes.empty()) return std::nullopt;

  Narrowing narrowing{.command = std::string(command)};
  for (const auto& [variable, settings] : changes) {
    std::string text = variable.empty() ? std::string(command) : Inherited(around, variable);
    for (const auto& [offset, setting] : settings) {
      text.replace(offset, setting.length,
                   Concat(setting.before, setting.known ? threads : 1, setting.after));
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
    for (size_t start = output.find(warning); start != std::string::npos;
         start = output.find(warning, start)) {
      const size_t end = output.find('\n', start);
      output.erase(start, end == std::string::npos ? end : end + 1 - start);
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
