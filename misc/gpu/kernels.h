#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

// As in CUB: called with no scratch space, each reports how much it needs and does nothing else.
using Kernel = cudaError_t(void* scratch, size_t& scratch_bytes, const float* in, float* out,
                           int count);

Kernel Sort;
Kernel RunningSum;
Kernel RunningMax;
