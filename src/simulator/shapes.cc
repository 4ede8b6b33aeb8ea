#include "simulator/shapes.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/text.h"

namespace headroom::sim {
namespace {

// The standard distributions differ between libraries, and results should not.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  double Between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine_()), -32);
  }
  // Small values are the more common, as among source files.
  double Skewed(double low, double high) { return low * std::pow(high / low, Between(0, 1)); }
  uint32_t Below(size_t count) { return static_cast<uint32_t>(engine_() % count); }

  // The curve of a recorded job whose name begins with `prefix`.
  const Outline& OutlineOf(const Traces& traces, std::string_view prefix) {
    std::vector<const Outline*> curves;
    for (const auto& [name, curve] : traces) {
      if (name.starts_with(prefix)) curves.push_back(&curve);
    }
    return *curves.at(Below(curves.size()));
  }

 private:
  std::mt19937 engine_;
};

// Time goes with size, but only roughly.
Job Compile(const Traces& traces, Dice& dice, Bytes peak, Seconds per_gib) {
  return {.peak = peak,
          .duration = per_gib * (peak / 1_GiB) * dice.Between(0.7, 1.3),
          .curve = dice.OutlineOf(traces, dice.Below(6) == 0 ? "clang++" : "g++")};
}

Job Link(const Traces& traces, Dice& dice, Bytes peak, std::vector<uint32_t> inputs) {
  return {.traits = ReadCommand("g++ a.o -o app"),
          .peak = peak,
          .duration = 8s * (peak / 1_GiB) * dice.Between(0.7, 1.3),
          .curve = dice.OutlineOf(traces, "ld."),
          .inputs = std::move(inputs)};
}

std::vector<uint32_t> Range(size_t first, size_t end) {
  std::vector<uint32_t> indexes;
  for (size_t i = first; i < end; ++i) indexes.push_back(static_cast<uint32_t>(i));
  return indexes;
}

}  // namespace

Result<Traces> ParseTraces(std::string_view text) {
  Traces traces;
  TakeUntil(text, '\n');
  for (const std::string_view row : Split(text, "\r\n")) {
    const std::vector<std::string_view> cells = Split(row, "\t");
    const auto size = cells.size() == 3 ? ParseInteger<int>(cells[2]) : std::nullopt;
    if (!size) return Error{Concat("not a row of a trace: '", row, "'")};
    traces[std::string(cells[0])].push_back(*size);
  }
  for (auto& [name, curve] : traces) {
    const double peak = *std::max_element(curve.begin(), curve.end());
    for (double& point : curve) point /= peak;
  }
  return traces;
}

std::vector<Job> AlikeFiles(const Traces& traces, uint32_t seed) {
  Dice dice(seed);
  std::vector<Job> jobs(70);
  for (Job& job : jobs) job = Compile(traces, dice, 1_GiB * dice.Between(3, 9), 30s);
  jobs.push_back(Link(traces, dice, 512_MiB, Range(0, jobs.size())));
  return jobs;
}

std::vector<Job> AlikeCudaFiles(const Traces& traces, uint32_t seed) {
  Dice dice(~seed);
  std::vector<Job> jobs = AlikeFiles(traces, seed);
  for (Job& job : std::span(jobs).first(jobs.size() - 1)) {
    job.traits = ReadCommand("nvcc -c a.cu");
    job.curve = dice.OutlineOf(traces, "nvcc");
  }
  return jobs;
}

std::vector<Job> LightWithCluster(const Traces& traces, uint32_t seed) {
  Dice dice(seed);
  std::vector<Job> jobs;
  const uint32_t cluster = 500 + dice.Below(2000);
  for (uint32_t i = 0; i < 3040; ++i) {
    const bool huge = i >= cluster && i < cluster + 40;
    jobs.push_back(
        Compile(traces, dice, 1_GiB * (huge ? dice.Between(6, 14) : dice.Skewed(0.08, 0.8)), 20s));
  }
  jobs.push_back(Link(traces, dice, 1_GiB, Range(0, jobs.size())));
  return jobs;
}

std::vector<Job> HeavyLinks(const Traces& traces, uint32_t seed) {
  Dice dice(seed);
  std::vector<Job> jobs;
  std::vector<uint32_t> libraries;
  for (int library = 0; library < 50; ++library) {
    const size_t first = jobs.size();
    for (int i = 0; i < 30; ++i) {
      jobs.push_back(Compile(traces, dice, 1_GiB * dice.Skewed(0.15, 1.2), 20s));
    }
    libraries.push_back(static_cast<uint32_t>(jobs.size()));
    jobs.push_back({.traits = ReadCommand("ar qc a.a a.o"),
                    .peak = 60_MiB,
                    .duration = 500ms,
                    .inputs = Range(first, jobs.size())});
  }
  for (int i = 0; i < 60; ++i) {
    const auto needed = 35 + static_cast<ptrdiff_t>(dice.Below(16));
    jobs.push_back(Link(traces, dice, 1_GiB * dice.Between(3, 10),
                        {libraries.begin(), libraries.begin() + needed}));
  }
  return jobs;
}

std::vector<Job> Jittered(std::vector<Job> jobs, uint32_t seed) {
  Dice dice(seed);
  for (Job& job : jobs) {
    job.peak = job.peak * dice.Between(0.99, 1.01);
    job.duration *= dice.Between(0.95, 1.05);
  }
  return jobs;
}

}  // namespace headroom::sim
