#include <cub/device/device_scan.cuh>

#include "kernels.h"

namespace {

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

}  // namespace

cudaError_t RunningSum(void* scratch, size_t& bytes, const float* in, float* out, int count) {
  return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
}

cudaError_t RunningMax(void* scratch, size_t& bytes, const float* in, float* out, int count) {
  return cub::DeviceScan::InclusiveScan(scratch, bytes, in, out, Larger(), count);
}
