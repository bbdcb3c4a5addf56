"""Answers to linear_problem.py that call cuBLAS, `cudaMemcpy` and `cudaMemset` from C++."""

import torch
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor linear(torch::Tensor a, torch::Tensor b, float alpha, int byte);"
SOURCE = """
#include <torch/extension.h>
#include <cublas_v2.h>

__global__ void increment(float* x, const float* one, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += *one;
}

torch::Tensor linear(torch::Tensor a, torch::Tensor b, float alpha, int byte) {
  int m = a.size(0), k = a.size(1), n = b.size(1);
  auto product = torch::empty({m, n}, a.options()), y = torch::empty({m + 1, n}, a.options());
  float zero = 0, one = 1, *on_device;
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &alpha, b.contiguous().data_ptr<float>(), n,
              a.data_ptr<float>(), k, &zero, product.data_ptr<float>(), n);
  cublasDestroy(handle);
  cudaMalloc(&on_device, sizeof one);
  cudaMemcpy(on_device, &one, sizeof one, cudaMemcpyHostToDevice);
  increment<<<(m * n + 255) / 256, 256>>>(product.data_ptr<float>(), on_device, m * n);
  cudaFree(on_device);
  cudaMemset(y.data_ptr<float>(), byte, y.nbytes());
  cudaMemcpy(y.data_ptr<float>(), product.data_ptr<float>(), product.nbytes(), cudaMemcpyDeviceToDevice);
  return y;
}
"""
LIBRARY = load_inline("linear", DECLARATION, SOURCE, functions="linear", extra_ldflags=["-lcublas"])


class ModelNew(torch.nn.Module):
    alpha, byte = 2.0, 0

    def forward(self, a, b):
        return LIBRARY.linear(a, b, self.alpha, self.byte)


class NearlyTheFactor(ModelNew):
    alpha = 2.002


class NearlyZero(ModelNew):
    byte = 0x38
