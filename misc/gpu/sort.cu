#include <cub/device/device_radix_sort.cuh>

#include "kernels.h"

cudaError_t Sort(void* scratch, size_t& scratch_bytes, const float* in, float* out, int count) {
  return cub::DeviceRadixSort::SortKeys(scratch, scratch_bytes, in, out, count);
}
