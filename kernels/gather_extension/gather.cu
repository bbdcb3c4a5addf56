// torch.ops.example.gather_rows(table, index) is table[index].
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <cstdint>

// One block for each row, which it copies in pieces of type T.
template <typename T>
__global__ void copy_rows(T* out, const T* table, const int64_t* index, int64_t pieces) {
  const T* row = table + index[blockIdx.x] * pieces;
  for (int64_t i = threadIdx.x; i < pieces; i += blockDim.x) out[blockIdx.x * pieces + i] = row[i];
}

template <typename T>
void launch(const at::Tensor& out, const at::Tensor& table, const at::Tensor& index) {
  copy_rows<<<index.numel(), 64, 0, c10::cuda::getCurrentCUDAStream()>>>(
      static_cast<T*>(out.data_ptr()), static_cast<const T*>(table.const_data_ptr()), index.const_data_ptr<int64_t>(),
      table.size(1) * sizeof(float) / sizeof(T));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

at::Tensor gather_rows(const at::Tensor& table, const at::Tensor& index) {
  TORCH_CHECK(table.dim() == 2 && table.scalar_type() == at::kFloat, "the table must be a matrix of float32");
  const c10::cuda::CUDAGuard guard(table.device());
  const at::Tensor dense = table.contiguous(), out = table.new_empty({index.numel(), table.size(1)});
  if (out.numel() == 0) return out;
  // A contiguous view may start at any element, so the width alone does not make its rows aligned.
  const bool is_aligned = dense.size(1) % 4 == 0 && reinterpret_cast<uintptr_t>(dense.const_data_ptr()) % 16 == 0;
  (is_aligned ? launch<float4> : launch<float>)(out, dense, index.contiguous());
  return out;
}

TORCH_LIBRARY(example, library) { library.def("gather_rows(Tensor table, Tensor index) -> Tensor"); }
TORCH_LIBRARY_IMPL(example, CUDA, library) { library.impl("gather_rows", &gather_rows); }
