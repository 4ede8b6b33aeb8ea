// Builds of the shapes that users have, made of the recorded curves of real compilers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "simulator/machine.h"

namespace headroom::sim {

// By the name of the recorded job.
using Traces = std::map<std::string, Outline, std::less<>>;

// Reads "job, seconds, MiB" rows, separated by tabs, after one row of headings.
Result<Traces> ParseTraces(std::string_view text);

// 70 CUDA files of 3 to 9 GiB, as in flash-attention. Their use comes in spikes.
std::vector<Job> AlikeCudaFiles(const Traces& traces, uint32_t seed);
// The same in C++, whose use only climbs.
std::vector<Job> AlikeFiles(const Traces& traces, uint32_t seed);
// 3,000 light files with a cluster of 40 huge ones among them, as in PyTorch.
std::vector<Job> LightWithCluster(const Traces& traces, uint32_t seed);
// 1,500 files in 50 libraries, and 60 heavy links at the end, as in LLVM with debug information.
std::vector<Job> HeavyLinks(const Traces& traces, uint32_t seed);

// The same jobs on another day: sizes differ by up to 1% and times by up to 5%.
std::vector<Job> Jittered(std::vector<Job> jobs, uint32_t seed);

}  // namespace headroom::sim
