// The driver's interface, from a program that nvcc never sees.
#include <cuda.h>

#include "../check.h"

void modules() {
  CUcontext context;
  CUmodule module;
  CUfunction scale;
  CUdeviceptr x, offset;
  OK(cuInit(0));
  OK(cuCtxCreate(&context, nullptr, 0, 0));
  OK(cuModuleLoad(&module, "scale.cubin"));
  EXPECT(cuModuleGetFunction(&scale, module, "absent") == CUDA_ERROR_NOT_FOUND);
  OK(cuModuleGetFunction(&scale, module, "scale"));
  OK(cuModuleGetGlobal(&offset, nullptr, module, "offset"));
  OK(cuMemAlloc(&x, 8));
  OK(cuMemsetD32(x, 5, 2));
  OK(cuMemsetD32(offset, 1, 1));
  struct { char factor; CUdeviceptr x; } packed = {3, x};
  size_t size = sizeof packed;
  void* apart[] = {&packed.factor, &x};
  void* together[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
  OK(cuLaunchKernel(scale, 1, 1, 1, 2, 1, 1, 0, 0, apart, nullptr));
  OK(cuLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, together));
  EXPECT(cuLaunchKernel(scale, 0, 1, 1, 1, 1, 1, 0, 0, apart, nullptr) == CUDA_ERROR_INVALID_VALUE);
  Ints back(2);
  OK(cuMemcpyDtoH(back.data(), x, 8));
  EXPECT(back == Ints({49, 16}));
}

void linking() {
  CUlinkState link;
  CUmodule module;
  CUfunction scale;
  void* image;
  int grid, block;
  OK(cuLinkCreate(0, nullptr, nullptr, &link));
  OK(cuLinkAddFile(link, CU_JIT_INPUT_CUBIN, "scale.cubin", 0, nullptr, nullptr));
  OK(cuLinkComplete(link, &image, nullptr));
  OK(cuModuleLoadData(&module, image));
  OK(cuLinkDestroy(link));
  OK(cuModuleGetFunction(&scale, module, "scale"));
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, scale, nullptr, 0, 256));
  EXPECT(grid == 8 * 108 && block == 256);
}

void not_modelled() {
  CUipcMemHandle handle;
  EXPECT(cuIpcGetMemHandle(&handle, 0) == CUDA_ERROR_NOT_SUPPORTED);
}

int main() { RUN(modules), RUN(linking), RUN(not_modelled); }
