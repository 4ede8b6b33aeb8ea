#include "simulator/families.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "base/text.h"
#include "toolchain/outline.h"

namespace headroom::sim {

// The order in which arguments are evaluated differs between compilers, and so do the standard
// distributions. So this class has its own, and callers draw in statements or in braces.
class Generator {
 public:
  // Pairs of a share of the job's time and a share of its peak.
  using Outline = std::vector<std::array<double, 2>>;
  struct Job {
    std::string_view tool;
    double gib;
    double seconds;
    Outline outline;
    std::vector<uint32_t> after{};
  };

  Generator(int cores, uint32_t seed) : cores_(cores), engine_(seed) {}

  double Between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine_()), -32);
  }
  // Small values are the more common, as among source files.
  double Skewed(double low, double high) { return low * std::pow(high / low, Between(0, 1)); }
  bool Chance(double share) { return Between(0, 1) < share; }
  // Between `low` and `high` jobs for each core.
  int PerCore(double low, double high) { return static_cast<int>(Between(low, high) * cores_); }

  // A C++ compiler grows fast while it parses, and slowly while it optimises.
  Outline Climb() {
    return {{Between(0.1, 0.3), Between(0.3, 0.55)},
            {Between(0.4, 0.6), Between(0.6, 0.9)},
            {Between(0.7, 0.95), 1},
            {1, Between(0.8, 1)}};
  }
  // nvcc runs a front end, an assembler and a host compiler in turn, and each starts from nothing.
  Outline Phases() {
    const double first = Between(0.1, 0.2);
    const double second = Between(0.55, 0.7);
    const double third = Between(0.85, 0.92);
    return {{first, Between(0.25, 0.45)},
            {first + 0.005, 0.02},
            {first + 0.2, Between(0.5, 0.8)},
            {second, 1},
            {second + 0.005, 0.02},
            {third, Between(0.3, 0.8)},
            {third + 0.005, 0.02},
            {1, Between(0.15, 0.35)}};
  }
  Outline Plateau() { return {{Between(0.1, 0.5), Between(0.85, 1)}, {1, 1}}; }

  uint32_t Add(const Job& job) {
    const std::string name = Concat("job", count());
    RecordedJob& added = recording.jobs.emplace_back();
    std::string command(job.tool);
    command.replace(command.find('%'), 1, name) += Concat(" -o ", name, ".o");
    added = {.output = name + ".o", .outline = OutlineOf(ReadCommand(command)), .after = job.after};
    added.curve.emplace_back();
    for (const auto& [time, size] : job.outline) {
      added.curve.push_back({1s * job.seconds * time, 1_GiB * (job.gib * size)});
    }
    return count() - 1;
  }
  // Its time goes with its size, but only roughly.
  uint32_t Compile(double gib, std::vector<uint32_t> after = {}) {
    return Add({kCxx, gib, 25 * gib * Between(0.6, 1.4), Climb(), std::move(after)});
  }
  uint32_t Light() { return Compile(Skewed(0.08, 0.6)); }
  uint32_t Link(double gib, std::vector<uint32_t> after) {
    return Add({"g++ %.a", gib, 8 * gib * Between(0.7, 1.3), Plateau(), std::move(after)});
  }
  std::vector<uint32_t> Since(uint32_t first) const {
    std::vector<uint32_t> indexes(count() - first);
    std::iota(indexes.begin(), indexes.end(), first);
    return indexes;
  }
  uint32_t count() const { return static_cast<uint32_t>(recording.jobs.size()); }

  static constexpr std::string_view kCxx = "g++ -O2 -c %.cpp";
  static constexpr std::string_view kCuda = "nvcc -O3 -c %.cu";
  Recording recording;

 private:
  int cores_;
  std::mt19937 engine_;
};

namespace {

using G = Generator;

void AlikeCxx(G& g) {
  for (int n = g.PerCore(2, 5); n > 0; --n) g.Compile(g.Between(2, 6));
}

void AlikeCuda(G& g) {
  for (int n = g.PerCore(2, 5); n > 0; --n) {
    const double gib = g.Between(2, 7);
    g.Add({G::kCuda, gib, 40 * gib * g.Between(0.7, 1.3), g.Phases()});
  }
}

// One template, instantiated for many types.
void EqualCudaGiants(G& g) {
  const G::Outline outline = g.Phases();
  for (int n = g.PerCore(1.2, 3); n > 0; --n) {
    g.Add({G::kCuda, 5 * g.Between(0.97, 1.03), 200 * g.Between(0.95, 1.05), outline});
  }
}

void EqualRamps(G& g) {
  const G::Outline outline = {{g.Between(0.6, 1), 1}, {1, 1}};
  for (int n = g.PerCore(3, 6); n > 0; --n) {
    g.Add({G::kCxx, 2 * g.Between(0.9, 1.1), 40 * g.Between(0.9, 1.1), outline});
  }
}

void GiantsInACluster(G& g) {
  for (int n = g.PerCore(3, 20); n > 0; --n) g.Light();
  for (int n = g.PerCore(0.6, 1.2); n > 0; --n) g.Compile(g.Between(4, 9));
  for (int n = g.PerCore(3, 20); n > 0; --n) g.Light();
}

void ScatteredGiants(G& g) {
  const double share = g.Between(0.03, 0.08);
  for (int n = g.PerCore(15, 25); n > 0; --n) {
    g.Chance(share) ? g.Compile(g.Between(4, 9)) : g.Light();
  }
}

void TimeUnrelatedToSize(G& g) {
  for (int n = g.PerCore(8, 14); n > 0; --n) {
    g.Add({G::kCxx, g.Chance(0.1) ? g.Between(4, 10) : g.Skewed(0.1, 0.6), g.Skewed(5, 90),
           g.Climb()});
  }
}

void SpikeAtTheEnd(G& g) {
  const double base = g.Between(0.15, 0.35);
  const double from = g.Between(0.8, 0.9);
  for (int n = g.PerCore(4, 8); n > 0; --n) {
    g.Add({G::kCxx,
           g.Between(2, 4),
           g.Between(25, 60),
           {{0.1, base}, {from, base}, {0.97, 1}, {1, 1}}});
  }
}

void UnknownTool(G& g) {
  for (int n = g.PerCore(3, 6); n > 0; --n) {
    g.Add({"tools/synthesize %.v", g.Between(1.5, 4), g.Between(20, 60), g.Plateau()});
  }
}

void LongTail(G& g) {
  for (int n = g.PerCore(12, 20); n > 0; --n) {
    g.Compile(std::min(0.25 * std::pow(g.Between(0.001, 1), -0.7), 8.0));
  }
}

// Libraries, and then programs that each link most of them, as in LLVM with debug information.
void HeavyLinks(G& g) {
  std::vector<uint32_t> libraries;
  for (int n = g.PerCore(0.6, 1); n > 0; --n) {
    const uint32_t first = g.count();
    for (int i = 0; i < 20; ++i) g.Compile(g.Skewed(0.15, 1.2));
    libraries.push_back(g.Add({"ar qc %.a", 0.06, 0.5, g.Plateau(), g.Since(first)}));
  }
  for (int n = g.PerCore(0.8, 1.5); n > 0; --n) {
    std::vector<uint32_t> needed = libraries;
    needed.resize(static_cast<size_t>(g.Between(0.7, 1) * static_cast<double>(needed.size())));
    g.Link(g.Between(3, 10), needed);
  }
}

// Each crate waits for a few earlier ones.
void Crates(G& g) {
  for (int n = g.PerCore(8, 12); n > 0; --n) {
    std::vector<uint32_t> after;
    if (g.count() > 20 && g.Chance(0.7)) {
      after = {static_cast<uint32_t>(g.Between(0, 0.3) * g.count()),
               static_cast<uint32_t>(g.Between(0.35, 0.6) * g.count())};
    }
    const double gib = g.Skewed(0.15, 3);
    g.Add({"rustc --crate-type lib %.rs", gib, 15 * gib * g.Skewed(0.5, 2), g.Climb(), after});
  }
}

void EverLarger(G& g) {
  const int count = g.PerCore(6, 10);
  for (int i = 0; i < count; ++i) {
    g.Compile(0.2 * std::pow(25, 1.0 * i / count) * g.Between(0.8, 1.2));
  }
}

void MixedTools(G& g) {
  for (int n = g.PerCore(8, 12); n > 0; --n) {
    if (g.Chance(0.2)) {
      g.Add({G::kCuda, g.Skewed(1, 6), g.Skewed(40, 200), g.Phases()});
    } else if (g.Chance(0.1)) {
      g.Add({"python3 generate.py %.in", g.Skewed(0.05, 2), g.Skewed(2, 20), g.Plateau()});
    } else {
      g.Light();
    }
  }
}

void SpikeAtTheStart(G& g) {
  for (int n = g.PerCore(4, 8); n > 0; --n) {
    g.Add({G::kCxx,
           g.Between(1.5, 4),
           g.Between(25, 70),
           {{g.Between(0.1, 0.2), 1}, {0.3, 0.3}, {1, g.Between(0.3, 0.5)}}});
  }
}

// Each stage waits for a generator that the stage before has built.
void Stages(G& g) {
  std::vector<uint32_t> tool;
  for (int stage = 0; stage < 4; ++stage) {
    const uint32_t first = g.count();
    const double scale = g.Skewed(0.4, 3);
    for (int n = g.PerCore(2, 4); n > 0; --n) g.Compile(scale * g.Skewed(0.5, 1.5), tool);
    tool = {g.Link(0.5, g.Since(first))};
  }
}

void TwoSizes(G& g) {
  for (int n = g.PerCore(5, 9); n > 0; --n) {
    g.Add(
        {G::kCxx, (g.Chance(0.3) ? 3 : 0.5) * g.Between(0.9, 1.1), g.Between(20, 40), g.Plateau()});
  }
}

constexpr Family kFamilies[] = {
    {"alike-c++", AlikeCxx},
    {"alike-cuda", AlikeCuda},
    {"equal-cuda-giants", EqualCudaGiants},
    {"equal-ramps", EqualRamps},
    {"giants-in-a-cluster", GiantsInACluster},
    {"scattered-giants", ScatteredGiants},
    {"time-unrelated-to-size", TimeUnrelatedToSize},
    {"spike-at-the-end", SpikeAtTheEnd},
    {"unknown-tool", UnknownTool},
    {"long-tail", LongTail},
    {"heavy-links", HeavyLinks},
    {"crates", Crates},
    {"ever-larger", EverLarger, true},
    {"mixed-tools", MixedTools, true},
    {"spike-at-the-start", SpikeAtTheStart, true},
    {"stages", Stages, true},
    {"two-sizes", TwoSizes, true},
};

}  // namespace

Recording Family::Generate(int cores, uint32_t seed) const {
  Generator generator(cores, seed);
  fill(generator);
  generator.Link(0.5, generator.Since(0));
  generator.recording.about = Concat(name, " for ", cores, " cores, from seed ", seed);
  return std::move(generator.recording);
}

std::span<const Family> Families() { return kFamilies; }

Recording OnAnotherDay(Recording recording, uint32_t seed) {
  Generator dice(1, seed);
  for (RecordedJob& job : recording.jobs) {
    const double size = dice.Between(0.99, 1.01);
    const double time = dice.Between(0.95, 1.05);
    for (Point& point : job.curve) point = {point.time * time, point.size * size};
  }
  return recording;
}

}  // namespace headroom::sim
