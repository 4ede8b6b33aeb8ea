// Every program that we know is a row of kTools. A command line is split into steps. In each, the
// launchers are skipped, leaving their mark (a cache, another machine), until a program is reached
// that does work of its own. Chores are then set aside, and of the remaining steps the one that is
// likely to be the largest names the job.
#include "toolchain/command.h"

#include <charconv>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/text.h"
#include "toolchain/invocation.h"

namespace headroom {
namespace {

enum class Is : uint8_t {
  kDriver,  // Its options say whether it compiles or links.
  kLinker,
  kArchiver,
  kCompilerPart,  // A driver starts it.
  kLinkerPart,
  kBuildTool,
  kInterpreter,  // Its script says more about the job than it does.
  kChore,        // Housekeeping that generators put around the real step. It can be done twice.
  // The rest only start another program.
  kLauncher,    // The compiler is its first argument, unless it goes by the compiler's name.
  kWrapper,     // The program follows its options and numbers: `nice -n 5`, `timeout -s KILL 9`.
  kUpToDashes,  // The program follows "--".
  kInFolder,    // The program follows the name of a folder.
};

struct Tool {
  Is is;
  std::string_view names;
  // If any, the row is only for these subcommands. A last "*" stands for any ending.
  std::string_view verbs;
  Family family = Family::kOwn;
  bool prefixed = false;  // It also goes by names such as "aarch64-linux-gnu-g++" and "llvm-ar".
  bool caches = false;
  Venue venue = Venue::kOwnTree;
  Bytes first_guess;  // If not that of its role.
};

// Of the rows for one name, the first that fits counts.
constexpr Tool kTools[] = {
    {.is = Is::kDriver, .names = "gcc g++ gfortran", .family = Family::kGcc, .prefixed = true},
    {.is = Is::kDriver, .names = "clang clang++", .family = Family::kClang, .prefixed = true},
    {.is = Is::kDriver, .names = "amdclang amdclang++ hipcc icx icpx", .family = Family::kClang},
    {.is = Is::kDriver, .names = "cc c++", .family = Family::kGccOrClang, .prefixed = true},
    {.is = Is::kDriver,
     .names = "mpicc mpicxx mpic++ mpiCC mpifort mpif77 mpif90 CC ftn",
     .family = Family::kGccOrClang},
    {.is = Is::kDriver,
     .names = "nvcc nvcc_wrapper",
     .family = Family::kNvcc,
     .first_guess = 640_MiB},
    {.is = Is::kDriver, .names = "flang rustc swiftc", .prefixed = true},
    {.is = Is::kDriver, .names = "clang-cl flang-new amdflang emcc em++ nvc nvc++ nvfortran"},
    {.is = Is::kDriver, .names = "icc icpc ifort ifx craycc crayCC craycxx crayftn"},
    {.is = Is::kDriver, .names = "mpiicc mpiicpc mpiicx mpiicpx mpiifort mpiifx"},
    {.is = Is::kDriver, .names = "zig", .verbs = "cc c++ build-exe build-lib build-obj"},

    {.is = Is::kLinker,
     .names = "ld ld.bfd ld.gold ld.lld ld.mold lld mold nvlink",
     .prefixed = true},
    {.is = Is::kLinker, .names = "ld64.lld lld-link"},
    {.is = Is::kArchiver, .names = "ar", .prefixed = true},
    {.is = Is::kArchiver, .names = "llvm-lib"},
    {.is = Is::kArchiver, .names = "zig", .verbs = "ar"},

    {.is = Is::kCompilerPart, .names = "cc1 cc1plus cc1obj cc1objplus f951 as", .prefixed = true},
    {.is = Is::kCompilerPart, .names = "cicc ptxas cudafe++ fatbinary swift-frontend"},
    {.is = Is::kCompilerPart, .names = "fortcom mcpcom xfortcom fort1 fort2 nvcpfe"},
    {.is = Is::kLinkerPart, .names = "collect2 lto-wrapper lto1 lto1-wpa lto1-ltrans"},
    {.is = Is::kLinkerPart, .names = "clang-linker-wrapper"},

    {.is = Is::kBuildTool,
     .names = "ninja ninja-build samu make gmake cargo pip uv bazel scons b2"},
    {.is = Is::kBuildTool, .names = "cmake", .verbs = "--build"},
    {.is = Is::kBuildTool, .names = "meson", .verbs = "compile"},
    {.is = Is::kBuildTool, .names = "python", .verbs = "pip setup.py"},
    {.is = Is::kBuildTool, .names = "zig", .verbs = "build"},

    {.is = Is::kLauncher, .names = "ccache buildcache", .caches = true},
    {.is = Is::kLauncher, .names = "sccache", .caches = true, .venue = Venue::kLocalServer},
    {.is = Is::kLauncher, .names = "distcc icecc", .venue = Venue::kRemote},
    {.is = Is::kWrapper,
     .names = "env exec nice ionice time timeout stdbuf taskset prlimit setsid"},
    {.is = Is::kWrapper, .names = "headroom", .verbs = "run"},
    {.is = Is::kWrapper, .names = "headroom"},
    {.is = Is::kWrapper, .names = "export { if then else !"},
    {.is = Is::kWrapper, .names = "cmake", .verbs = "env time"},
    {.is = Is::kInFolder, .names = "cmake", .verbs = "chdir"},
    {.is = Is::kUpToDashes, .names = "cmake", .verbs = "__run_co_compile vs_link_exe vs_link_dll"},
    {.is = Is::kUpToDashes, .names = "ctest", .verbs = "--launch --instrument"},

    {.is = Is::kChore, .names = ": true cd set unset ulimit rm mkdir touch echo cp } fi"},
    {.is = Is::kChore, .names = "ranlib strip", .prefixed = true},
    {.is = Is::kChore,
     .names = "cmake",
     .verbs = "rm remove make_directory touch true echo copy copy_if_different create_symlink"},
    {.is = Is::kChore, .names = "cmake", .verbs = "cmake_*"},
    {.is = Is::kInterpreter, .names = "python perl sh bash node ruby cmake"},
};

constexpr std::pair<std::string_view, std::string_view> kExtensionsOfLanguages[] = {
    {"c++", "cc cpp cxx c++ C cppm ixx mm ii"},
    {"c", "c m i"},
    {"cuda", "cu"},
    {"fortran", "f F f90 F90 f95 F95 f03 F03 f08 F08 for cuf"},
    {"asm", "s S"},
    {"hip", "hip"},
    {"rust", "rs"},
    {"swift", "swift"},
    {"zig", "zig"},
};

constexpr Bytes kCompileGuess = 320_MiB;
constexpr Bytes kLinkGuess = 400_MiB;
constexpr Bytes kLtoLinkGuess = 1_GiB;

// Of several steps, the one whose role comes last here names the job.
constexpr Role kRolesBySize[] = {Role::kOther, Role::kArchive, Role::kCompile, Role::kLink,
                                 Role::kNestedBuild};

using ToolRows = std::vector<const Tool*>;

const std::unordered_map<std::string_view, ToolRows>& ToolsByName() {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, ToolRows> rows;
    for (const Tool& tool : kTools) {
      for (const std::string_view name : Split(tool.names, " ")) rows[name].push_back(&tool);
    }
    return rows;
  }();
  return by_name;
}

struct NamedProgram {
  std::string_view name;  // "/usr/bin/x86_64-linux-gnu-g++-12" is "g++", "python3.11" is "python".
  std::span<const Tool* const> rows;
};

NamedProgram LookUpProgram(std::string_view path) {
  const auto exactly = [](std::string_view name) {
    const auto found = ToolsByName().find(name);
    return found == ToolsByName().end() ? NamedProgram{name} : NamedProgram{name, found->second};
  };
  std::string_view name = FileName(path);
  NamedProgram program = exactly(name);
  if (!program.rows.empty()) return program;
  for (const std::string_view variant : {"-posix", ".openmpi", ".mpich"}) {
    if (name.ends_with(variant)) name.remove_suffix(variant.size());
  }
  const size_t stem = name.find_last_not_of("0123456789.-") + 1;
  if (stem > 0 && stem < program.name.size()) program = exactly(name.substr(0, stem));
  const size_t dash = program.name.rfind('-');
  if (!program.rows.empty() || dash == std::string_view::npos) return program;
  const NamedProgram bare = exactly(program.name.substr(dash + 1));
  return !bare.rows.empty() && bare.rows[0]->prefixed ? bare : program;
}

Words WithoutFirst(Words words, size_t count) {
  return words.subspan(std::min(count, words.size()));
}

// The row for a program with these `words`. If that has verbs, `words` then begin with the verb.
const Tool* ChooseRow(const NamedProgram& program, Words& words) {
  for (const Tool* const tool : program.rows) {
    if (tool->verbs.empty()) return tool;
    Words rest = words.subspan(1);
    while (!rest.empty() && rest[0].size() == 2 && rest[0][0] == '-') rest = rest.subspan(1);
    const std::string_view stem = tool->verbs.substr(0, tool->verbs.size() - 1);
    if (!rest.empty() &&
        (tool->verbs.ends_with('*') ? rest[0].starts_with(stem) : IsListed(rest[0], tool->verbs))) {
      words = rest;
      return tool;
    }
  }
  return nullptr;
}

Words PastWrapper(Words words) {
  words = words.subspan(1);
  while (!words.empty() && words[0].find_first_of("-0123456789") == 0) {
    words = WithoutFirst(words, IsListed(words[0], "-s --signal -u -C -f -o") ? 2 : 1);
  }
  return words;
}

void ChangeFolder(std::string& folder, std::string_view to) {
  folder = Concat(to.starts_with('/') ? "" : folder, to, '/');
}

void NoteLauncher(const Tool& launcher, CommandTraits& traits) {
  traits.cached = traits.cached || launcher.caches;
  traits.venue = std::max(traits.venue, launcher.venue);
}

// Launchers also install folders of links that are named after the compilers: /usr/lib/ccache/g++,
// /usr/lib/icecc/bin/g++. For a bare name, those folders count that precede the system's own.
void NoteMasquerade(std::string_view program, const Surroundings& around, CommandTraits& traits) {
  const size_t slash = program.rfind('/');
  const bool bare = slash == std::string_view::npos;
  const std::string search_path = bare && around.variable ? around.variable("PATH") : "";
  for (std::string_view folders = bare ? search_path : program.substr(0, slash);
       Contains(folders, "cc") || Contains(folders, "cache");) {
    std::string_view folder = TakeUntil(folders, ':');
    if (folder == "/usr/bin") break;
    if (folder.ends_with('/')) folder.remove_suffix(1);
    if (IsListed(FileName(folder), "bin libexec")) folder = folder.substr(0, folder.rfind('/'));
    for (const Tool* const tool : LookUpProgram(folder).rows) NoteLauncher(*tool, traits);
  }
}

// Moves `run.words` on to the program that does the work, if any, and returns its name and row.
std::pair<std::string_view, const Tool*> PassLaunchers(Invocation& run) {
  for (Words& words = run.words; !words.empty();) {
    if (IsAssignment(words[0])) {
      if (words[0].starts_with("CCACHE_PREFIX=")) run.traits.venue = Venue::kRemote;
      run.assignments.push_back(words[0]);
      words = PastWrapper(words);  // `cmake -E env` takes options among them.
      continue;
    }
    const NamedProgram program = LookUpProgram(words[0]);
    const Tool* const tool = ChooseRow(program, words);
    if (tool == nullptr || tool->is < Is::kLauncher) return {program.name, tool};
    if (tool->is == Is::kLauncher) {
      NoteLauncher(*tool, run.traits);
      if (words.size() == 1 || words[1].starts_with('-')) return {program.name, tool};
      words = words.subspan(1);
    } else if (tool->is == Is::kWrapper) {
      words = PastWrapper(words);
    } else if (tool->is == Is::kInFolder) {
      if (words.size() > 1) ChangeFolder(run.folder, words[1]);
      words = WithoutFirst(words, 2);
    } else {
      words = WithoutFirst(words, std::find(words.begin(), words.end(), "--") - words.begin() + 1);
    }
  }
  return {};
}

bool IsAnyOf(std::string_view word, auto... choices) { return ((word == choices) || ...); }

void ReadDriver(std::string_view driver, Invocation& run) {
  using namespace std::string_view_literals;
  CommandTraits& traits = run.traits;
  std::string_view language;
  std::string_view stated_language;
  run.links = true;
  for (size_t i = 1; i < run.words.size(); ++i) {
    const std::string_view word = run.words[i];
    if (IsAnyOf(word, "-c"sv, "/c"sv, "-S"sv, "-E"sv, "-dc"sv, "--compile"sv, "-ptx"sv, "-cubin"sv,
                "-fatbin"sv)) {
      run.links = false;
    } else if (!word.starts_with('-')) {
      if (language.empty()) language = LanguageOfFile(word);
    } else if (IsAnyOf(word, "-o"sv, "-MF"sv, "-MT"sv, "-MQ"sv, "-include"sv, "-isystem"sv, "-I"sv,
                       "-x"sv)) {
      if (++i < run.words.size() && word == "-x") stated_language = run.words[i];
    } else if (word.starts_with("-flto") || IsAnyOf(word, "-dlto"sv, "-fno-lto"sv)) {
      traits.lto = word != "-fno-lto";
      if (word.starts_with("-flto=")) run.lto_mode = word.substr(6);
    } else if (word.starts_with("--offload-jobs") || word.starts_with("-parallel-jobs")) {
      run.offloads = true;
    }
  }
  if (!stated_language.empty()) language = stated_language == "cu" ? "cuda" : stated_language;
  if (!run.links || !language.empty()) {
    traits.role = Role::kCompile;
    traits.kind = language.empty() ? std::string(driver) : Concat(driver, ' ', language);
    traits.first_guess = kCompileGuess;
  } else {
    traits.role = Role::kLink;
    traits.kind = Concat(driver, traits.lto ? " lto link" : " link");
    traits.first_guess = traits.lto ? kLtoLinkGuess : kLinkGuess;
  }
}

void ReadTool(std::string_view name, const Tool& tool, const Surroundings& around,
              Invocation& run) {
  CommandTraits& traits = run.traits;
  run.family = tool.family;
  traits.nvcc = tool.family == Family::kNvcc;
  if (tool.is == Is::kDriver || tool.venue == Venue::kRemote) {  // `distcc -c a.c` runs cc.
    NoteMasquerade(run.words[0], around, traits);
    ReadDriver(name, run);
  } else if (tool.is == Is::kLinker) {
    traits.role = Role::kLink;
    traits.kind += " link";
    traits.first_guess = kLinkGuess;
  } else if (tool.is == Is::kArchiver) {
    traits.role = Role::kArchive;
  } else if (tool.is == Is::kBuildTool) {
    traits.role = Role::kNestedBuild;
    traits.kind += " build";
  } else if (tool.is == Is::kInterpreter) {
    const auto script = std::find_if(run.words.begin() + 1, run.words.end(), [](auto word) {
      return word == "-c" || !word.starts_with('-');
    });
    if (script != run.words.end() && *script != "-c") traits.kind += Concat(' ', FileName(*script));
  }
  if (tool.first_guess > Bytes()) traits.first_guess = tool.first_guess;
  if (traits.role == Role::kLink) traits.venue = Venue::kOwnTree;  // Clients link by themselves.
  if (traits.venue == Venue::kRemote) traits.first_guess = CommandTraits().first_guess;
}

// These are looked for in any place, since they may follow a wrapper that we do not know.
void NoteOwnLimits(Words words, CommandTraits& traits) {
  for (; !words.empty(); words = words.subspan(1)) {
    if (!words[0].ends_with("timeout") && !words[0].ends_with("limit")) continue;
    const std::string_view name = FileName(words[0]);
    for (const std::string_view word : words.first(words.size() - PastWrapper(words).size())) {
      if (name == "timeout") {  // "90", "1.5s" or "2m" comes after its options.
        double count = 0;
        std::from_chars(word.data(), word.data() + word.size(), count);
        traits.own_timeout = count * (word.ends_with('m') ? 60s : word.ends_with('h') ? 3600s : 1s);
      } else if (IsListed(name, "ulimit prlimit") &&
                 (IsListed(word, "-v -Sv -d -Sd") || word.starts_with("--as") ||
                  word.starts_with("--data"))) {
        traits.own_memory_limit = true;
      }
    }
  }
}

}  // namespace

std::string_view LanguageOfFile(std::string_view path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string_view::npos || path.ends_with(".o")) return "";  // A link has thousands.
  for (const auto& [language, extensions] : kExtensionsOfLanguages) {
    if (IsListed(path.substr(dot + 1), extensions)) return language;
  }
  return "";
}

CommandTraits ReadInvocations(std::string_view command, const Surroundings& around,
                              const std::function<void(const Invocation&)>& visit) {
  const auto rank = [](const CommandTraits& traits) {
    return std::find(std::begin(kRolesBySize), std::end(kRolesBySize), traits.role);
  };
  const std::vector<ShellStep> steps = ShellSteps(command);
  std::optional<CommandTraits> chief;
  std::string_view last_chore = "sh";
  bool has_other_steps = false;
  std::vector<std::string_view> exported;
  std::string folder;
  for (const ShellStep& step : steps) {
    Invocation run{.words = step.words, .end = step.end, .assignments = exported, .folder = folder};
    const auto [name, tool] = PassLaunchers(run);
    has_other_steps = has_other_steps || step.appends;
    if (run.words.empty() || step.words[0] == "export") {
      exported = std::move(run.assignments);
    } else if (tool != nullptr && tool->is == Is::kChore) {
      last_chore = name;
      if (name == "cd") ChangeFolder(folder, run.words.back());
    } else {
      run.traits.kind = name;
      if (tool != nullptr) ReadTool(name, *tool, around, run);
      visit(run);
      has_other_steps = has_other_steps || run.traits.role == Role::kOther;
      if (!chief || rank(run.traits) > rank(*chief)) chief = std::move(run.traits);
    }
  }
  if (!chief) chief = {.kind = std::string(last_chore)};
  chief->has_other_steps = has_other_steps && chief->role != Role::kOther;
  for (const ShellStep& step : steps) NoteOwnLimits(step.words, *chief);
  return *std::move(chief);
}

CommandTraits ReadCommand(std::string_view command, const Surroundings& around) {
  constexpr int kManyProcessors = 1 << 10;
  Parallelism widest;
  const auto visit = [&](const Invocation& run) {
    const Parallelism own = ReadParallelism(command, run, around);
    if (own.On(kManyProcessors) > widest.On(kManyProcessors)) widest = own;
  };
  CommandTraits traits = ReadInvocations(command, around, std::ref(visit));
  traits.parallelism = widest;
  return traits;
}

Role RoleOfProgram(std::string_view name) {
  constexpr size_t kKernelNameLength = 15;
  std::span<const Tool* const> rows = LookUpProgram(name).rows;
  if (rows.empty() && name.size() == kKernelNameLength && !Contains(name, "/")) {
    for (const auto& [whole, its_rows] : ToolsByName()) {
      if (whole.starts_with(name)) rows = its_rows;
    }
    // Nothing but the target is left of "x86_64-linux-gnu-g++".
    const std::vector<std::string_view> parts = Split(name, "-");
    if (parts.size() > 1 && IsListed(parts[1], "linux none unknown pc w64 conda redhat alpine")) {
      return Role::kCompile;
    }
  }
  if (rows.empty()) return Role::kOther;
  const Tool& tool = *rows[0];
  if (tool.is == Is::kDriver || tool.is == Is::kCompilerPart) return Role::kCompile;
  if (tool.is == Is::kLinker || tool.is == Is::kLinkerPart) return Role::kLink;
  if (tool.is == Is::kArchiver) return Role::kArchive;
  return tool.is == Is::kBuildTool && tool.verbs.empty() ? Role::kNestedBuild : Role::kOther;
}

}  // namespace headroom
