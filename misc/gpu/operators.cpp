#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "kernels.h"

namespace {

template <Kernel kKernel>
at::Tensor Apply(const at::Tensor& values) {
  TORCH_CHECK(values.is_cuda() && values.is_contiguous(), "expected a contiguous CUDA tensor");
  at::Tensor result = values.new_empty(values.sizes());
  size_t bytes = 0;
  const auto run = [&](void* scratch) {
    const cudaError_t error = kKernel(scratch, bytes, values.data_ptr<float>(),
                                      result.data_ptr<float>(), static_cast<int>(values.numel()));
    TORCH_CHECK(error == cudaSuccess, cudaGetErrorString(error));
  };
  run(nullptr);
  run(values.new_empty({static_cast<int64_t>(bytes)}, at::kByte).data_ptr());
  return result;
}

}  // namespace

TORCH_LIBRARY(headroom_check, library) {
  library.def("sort", &Apply<Sort>);
  library.def("running_sum", &Apply<RunningSum>);
  library.def("running_max", &Apply<RunningMax>);
}
