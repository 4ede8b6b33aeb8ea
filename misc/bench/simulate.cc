// Drives the real governor through recorded and generated builds, and prints how it compares with
// the fastest fixed -j that survives the very same build, and with the lower bound.
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/text.h"
#include "simulator/families.h"
#include "simulator/replay.h"
#include "simulator/yardsticks.h"

namespace headroom::sim {
namespace {

constexpr const char* kUsage = R"(usage: simulate CORPUS_FOLDER [OPTION...] [RULE=VALUE...]
  --seeds=N      builds of each shape on each machine [2]
  --cores=A,B    the machines [8,32,64]
  --disk=MIB     what their disks move in a second [500]
  --spare        with memory to spare, over stock Ninja at the same -j
  --only=A,B     only these shapes
  --tuning       other seeds, and not the shapes that nothing may be tuned on
  --each         print each build too
  --ablate       switch each rule off in turn, on the shapes for tuning
)";

constexpr std::string_view kHeldOutRecordings =
    ",capnproto,duckdb,flash-attn,pytorch,torch-cluster,torch-scatter,vllm,xgboost,";

struct Rule {
  std::string_view name;
  void (*set)(Tuning&, double);
  double off;
};

template <auto kMember>
void Set(Tuning& tuning, double value) {
  tuning.*kMember = static_cast<std::remove_reference_t<decltype(tuning.*kMember)>>(value);
}

#define RULE(name, off) \
  Rule { #name, Set < &Tuning::name>, off }
constexpr Rule kRules[] = {
    RULE(guess_share, 1),    RULE(known_share, 1),     RULE(busy_disk, 1000), RULE(stagger, 0),
    RULE(time_by_source, 0), RULE(enough_siblings, 1), RULE(outgrowth, 1.01),
};

struct Options {
  uint32_t seeds = 2;
  std::string cores = "8,32,64";
  Bytes disk = Computer().disk;
  std::string only;
  bool tuning_only = false;
  bool spare = false;
  bool each = false;
  bool ablate = false;
  Tuning tuning;
};

struct Shape {
  std::string name;
  bool held_out = false;
  const Family* family = nullptr;  // Or else it is recorded.
  Recording recorded{};
};

// A recording is a part of a project, so it is repeated until it has work for all the cores.
Recording BuildOf(const Shape& shape, int cores, uint32_t seed) {
  if (shape.family != nullptr) return shape.family->Generate(cores, seed);
  constexpr double kChainsPerCore = 2;
  const Seconds chain = LowerBound(shape.recorded, INT_MAX, Bytes::Unlimited());
  const double copies = std::ceil(kChainsPerCore * cores * (chain / TotalWork(shape.recorded)));
  return OnAnotherDay(Repeated(shape.recorded, static_cast<int>(copies)), ~seed);
}

// A half or a third of what stock Ninja would take at its default -j, but enough for any one job.
Bytes MemoryThatBinds(const Recording& build, int cores, uint32_t seed) {
  const Bytes largest = std::ranges::max(build.jobs, {}, &RecordedJob::peak).peak();
  return std::max(AtFixedJobs(build, cores, cores + 2).peak / (seed % 2 == 1 ? 2 : 3),
                  largest * 1.25);
}

struct Figures {
  double over_fixed = 0;
  double over_bound = 0;
  double redone = 0;
  Seconds time{};
  int kills = 0;
};

struct Case {
  const Shape* shape;
  Figures first;
  Figures learned;
};

Figures Measure(const Recording& build, const Computer& computer, bool spare, Log& log) {
  const Tally tally = Replay(build, computer, log);
  if (!tally.finished) throw std::runtime_error(build.about + " did not finish");
  const FixedBuild fixed =
      spare ? AtFixedJobs(build, computer.cores, computer.max_jobs)
            : AtBestFixedJobs(build, computer.cores, computer.max_jobs, computer.memory).value();
  return {tally.time / fixed.time, tally.time / LowerBound(build, computer.cores, computer.memory),
          tally.redone / TotalWork(build), tally.time, tally.kernel_kills};
}

std::vector<Case> RunAll(const std::vector<Shape>& shapes, const Options& options) {
  std::vector<Case> cases;
  const uint32_t first_seed = options.tuning_only || options.ablate ? 1 : 101;
  for (const Shape& shape : shapes) {
    for (const std::string_view word : Split(options.cores, ",")) {
      const int cores = ParseInteger<uint8_t>(word).value();
      for (uint32_t seed = first_seed; seed < first_seed + options.seeds; ++seed) {
        const Recording build = BuildOf(shape, cores, seed + 1000 * cores);
        Computer computer = ComputerWith(cores, MemoryThatBinds(build, cores, seed));
        if (options.spare) computer.memory = 16_GiB * cores;
        computer.tuning = options.tuning;
        computer.disk = options.disk;
        Log log;
        const Figures first = Measure(build, computer, options.spare, log);
        const Figures learned = Measure(OnAnotherDay(build, seed), computer, options.spare, log);
        cases.push_back({&shape, first, learned});
        if (!options.each) continue;
        std::printf(
            "%s, %d cores, %s, seed %u: first %.2f (%.1f%% redone), learned %.2f (%.1f%%)\n",
            shape.name.c_str(), cores, FormatBytes(computer.memory).c_str(), seed, first.over_fixed,
            100 * first.redone, learned.over_fixed, 100 * learned.redone);
      }
    }
  }
  return cases;
}

// The geometric mean and the worst.
class Spread {
 public:
  void Add(double value) {
    logs_ += std::log(value);
    worst_ = std::max(worst_, value);
    ++count_;
  }
  double mean() const { return std::exp(logs_ / count_); }
  std::string Format() const { return Concat(Fixed(mean(), 3), " (", Fixed(worst_, 2), ')'); }

 private:
  double logs_ = 0;
  double worst_ = 0;
  int count_ = 0;
};

template <class Predicate>
void PrintRow(std::string_view name, const std::vector<Case>& cases, const Predicate& counts) {
  Spread first;
  Spread learned;
  Spread over_bound;
  double slowdown = 0;
  double first_redone = 0;
  double learned_redone = 0;
  int kills = 0;
  for (const Case& one : cases) {
    if (!counts(*one.shape)) continue;
    first.Add(one.first.over_fixed);
    learned.Add(one.learned.over_fixed);
    over_bound.Add(one.learned.over_bound);
    slowdown = std::max(slowdown, one.learned.time / one.first.time);
    first_redone = std::max(first_redone, one.first.redone);
    learned_redone = std::max(learned_redone, one.learned.redone);
    kills += one.first.kills + one.learned.kills;
  }
  if (slowdown == 0) return;
  std::printf("| %-26s | %s | %s | %s | %4.1f%% / %.1f%% | %.2f | %d |\n",
              std::string(name).c_str(), first.Format().c_str(), learned.Format().c_str(),
              over_bound.Format().c_str(), 100 * first_redone, 100 * learned_redone, slowdown,
              kills);
  std::fflush(stdout);
}

void PrintHeading() {
  std::puts(
      "| | First build | Learned | Learned, over the bound | Most redone | Learned over first, "
      "worst | Kills |\n|---|---|---|---|---|---|---|");
}

bool Any(const Shape& /*shape*/) { return true; }

void PrintTable(const std::vector<Shape>& shapes, const Options& options) {
  const std::vector<Case> cases = RunAll(shapes, options);
  PrintHeading();
  for (const Shape& shape : shapes) {
    PrintRow(shape.name + (shape.held_out ? " *" : ""), cases,
             [&](const Shape& other) { return &other == &shape; });
  }
  for (const bool held_out : {false, true}) {
    for (const bool real : {true, false}) {
      PrintRow(Concat(real ? "Recorded" : "Generated", held_out ? ", held out *" : ", tuned on"),
               cases, [&](const Shape& shape) {
                 return shape.held_out == held_out && (shape.family == nullptr) == real;
               });
    }
  }
  PrintRow("All", cases, Any);
}

void PrintAblation(const std::vector<Shape>& shapes, const Options& options) {
  PrintHeading();
  PrintRow("Every rule", RunAll(shapes, options), Any);
  for (const Rule& rule : kRules) {
    Options without = options;
    rule.set(without.tuning, rule.off);
    PrintRow(Concat(rule.name, '=', Fixed(rule.off, 2)), RunAll(shapes, without), Any);
  }
}

std::vector<Shape> LoadShapes(const std::filesystem::path& folder, const Options& options) {
  std::vector<Shape> shapes;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::ostringstream text;
    text << std::ifstream(file.path()).rdbuf();
    Result<Recording> recording = ParseRecording(text.str());
    const std::string name = file.path().stem();
    if (!recording.ok()) throw std::runtime_error(name + ": " + recording.error().message);
    shapes.push_back(
        {name, Contains(kHeldOutRecordings, Concat(',', name, ',')), nullptr, *recording});
  }
  std::ranges::sort(shapes, {}, &Shape::name);
  for (const Family& family : Families()) {
    shapes.push_back({std::string(family.name), family.held_out, &family});
  }
  std::erase_if(shapes, [&](const Shape& shape) {
    return (shape.held_out && (options.tuning_only || options.ablate)) ||
           (!options.only.empty() &&
            !Contains(Concat(',', options.only, ','), Concat(',', shape.name, ',')));
  });
  return shapes;
}

bool ReadOption(std::string_view value, Options& options) {
  const std::string_view name = TakeUntil(value, '=');
  const Rule* const rule = std::ranges::find(kRules, name, &Rule::name);
  if (rule != std::end(kRules)) {
    rule->set(options.tuning, std::stod(std::string(value)));
  } else if (name == "--seeds") {
    options.seeds = ParseInteger<uint32_t>(value).value();
  } else if (name == "--cores") {
    options.cores = value;
  } else if (name == "--disk") {
    options.disk = 1_MiB * ParseInteger<int>(value).value();
  } else if (name == "--only") {
    options.only = value;
  } else {
    const std::map<std::string_view, bool*> flags = {{"--tuning", &options.tuning_only},
                                                     {"--spare", &options.spare},
                                                     {"--each", &options.each},
                                                     {"--ablate", &options.ablate}};
    return flags.contains(name) && (*flags.at(name) = true);
  }
  return true;
}

int Simulate(std::span<char*> arguments) try {
  Options options;
  const auto read = [&](const char* argument) { return ReadOption(argument, options); };
  if (arguments.empty() || !std::ranges::all_of(arguments.subspan(1), read)) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  (options.ablate ? PrintAblation : PrintTable)(LoadShapes(arguments[0], options), options);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "simulate: %s\n", error.what());
  return 1;
}

}  // namespace
}  // namespace headroom::sim

int main(int argc, char** argv) { return headroom::sim::Simulate({argv + 1, argv + argc}); }
