// A tensor map that the host makes, through the driver's entry point as libraries do.
#include <cuda.h>

#include "check.h"

__global__ void store_box(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(128) double box[2][2];
  for (int i = 0; i < 4; ++i) box[i / 2][i % 2] = i + 1;
  asm volatile("fence.proxy.async.shared::cta;");
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {2, 1}], [%1];" ::"l"(&map),
               "r"((unsigned)__cvta_generic_to_shared(box)) : "memory");
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}

void boxes() {
  decltype(&cuTensorMapEncodeTiled) encode;
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault));
  double* x = on_device(std::vector<double>(8));
  cuuint64_t sizes[] = {4, 2}, strides[] = {32};
  cuuint32_t box[] = {2, 2}, steps[] = {1, 1};
  CUtensorMap map;
  EXPECT(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 2, x + 1, sizes, strides, box, steps, {}, {}, {}, {}) == CUDA_ERROR_INVALID_VALUE);
  OK(encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 2, x, sizes, strides, box, steps, {}, {}, {}, {}));
  store_box<<<1, 1>>>(map);
  EXPECT(on_host(x, 8) == std::vector<double>({0, 0, 0, 0, 0, 0, 1, 2}));
}

int main() { RUN(boxes); }
