// Drives the real governor through simulated builds, and prints a tab-separated row for each.
//
//   simulate TRACES [SEEDS [SHAPE [CORES]]]
//
// Times are ratios to the fastest fixed -j that survives the very same build.

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <sstream>

#include "base/text.h"
#include "simulator/build.h"
#include "simulator/shapes.h"

namespace headroom::sim {
namespace {

struct Shape {
  const char* name;
  std::vector<Job> (*make)(const Traces&, uint32_t);
};

constexpr std::array kShapes = {Shape{"alike-cuda", AlikeCudaFiles}, Shape{"alike-c++", AlikeFiles},
                                Shape{"cluster", LightWithCluster}, Shape{"links", HeavyLinks}};

// Cores and GiB. In each, memory binds: stock Ninja dies at its default -j.
constexpr std::array<std::pair<int, int>, 7> kComputers = {
    {{2, 16}, {8, 16}, {16, 32}, {32, 64}, {64, 64}, {128, 128}, {256, 160}}};

struct Best {
  int width = 0;
  Seconds time = Seconds::max();
};

Best BestFixedWidth(Computer computer, const std::vector<Job>& jobs) {
  // Luck can let a wider build through where a narrower one died, so look well past a death.
  constexpr int kDeathsInARow = 12;
  Best best;
  for (int width = 1; width <= std::min(computer.cores + 2, best.width + kDeathsInARow); ++width) {
    computer.max_jobs = width;
    const Tally tally = BuildAtFixedWidth(computer, jobs);
    if (tally.finished && tally.time <= best.time) best = {width, tally.time};
  }
  return best;
}

// Returns false if the build did not finish.
bool Report(const Shape& shape, const Computer& computer, const std::vector<Job>& jobs, Log& log) {
  const char* const run = log.empty() ? "first" : "learned";
  const Best best = BestFixedWidth(computer, jobs);
  const Tally ours = BuildGoverned(computer, jobs, log);
  std::printf("%s\t%d\t%.0f\t%s\t%d\t%.3f\t%d\t%d\t%.4f\t%.3f\n", shape.name, computer.cores,
              computer.memory / 1_GiB, run, best.width, ours.time / best.time, ours.evictions,
              ours.kernel_kills, ours.redone / TotalWork(jobs),
              ours.time / LowerBound(computer, jobs));
  return ours.finished;
}

int Simulate(const std::vector<std::string_view>& arguments) {
  std::ostringstream text;
  if (!arguments.empty()) text << std::ifstream(std::string(arguments[0])).rdbuf();
  const Result<Traces> traces = ParseTraces(text.str());
  const auto seeds = arguments.size() > 1 ? ParseInteger<uint32_t>(arguments[1]) : 1;
  if (!traces.ok() || traces->empty() || !seeds) {
    std::fputs("usage: simulate tests/workloads/traces.tsv [SEEDS [SHAPE [CORES]]]\n", stderr);
    return 2;
  }
  std::puts("shape\tcores\tgib\trun\tbest_j\tratio\tevictions\tkills\tredone\tover_bound");
  bool all_finished = true;
  for (const Shape& shape : kShapes) {
    if (arguments.size() > 2 && !std::string_view(shape.name).starts_with(arguments[2])) continue;
    for (const auto& [cores, gib] : kComputers) {
      if (arguments.size() > 3 &&
          !Contains(Concat(",", arguments[3], ","), Concat(",", cores, ","))) {
        continue;
      }
      const Computer computer{.cores = cores, .memory = 1_GiB * gib, .max_jobs = cores + 2};
      for (uint32_t seed = 1; seed <= *seeds; ++seed) {
        const std::vector<Job> jobs = shape.make(*traces, seed);
        Log log;
        all_finished &= Report(shape, computer, jobs, log);
        all_finished &= Report(shape, computer, Jittered(jobs, seed), log);
      }
    }
  }
  return all_finished ? 0 : 1;
}

}  // namespace
}  // namespace headroom::sim

int main(int argc, char** argv) { return headroom::sim::Simulate({argv + 1, argv + argc}); }
