// Textures and surfaces, and NVRTC.
#include <cuda.h>
#include <nvrtc.h>

#include "check.h"

__global__ void sample(cudaTextureObject_t texture, const float* x, float y, float* out) {
  out[threadIdx.x] = tex2D<float>(texture, x[threadIdx.x], y);
}
__global__ void fetch(cudaTextureObject_t texture, float* out) { out[threadIdx.x] = tex1Dfetch<float2>(texture, threadIdx.x).y; }
__global__ void paint(cudaSurfaceObject_t surface, int layer) {
  surf2DLayeredwrite<int>(10 * layer + threadIdx.x, surface, 4 * threadIdx.x, 0, layer);
}
__global__ void look(cudaSurfaceObject_t surface, cudaTextureObject_t texture, int* out) {
  out[0] = surf2DLayeredread<int>(surface, 400, 0, 1, cudaBoundaryModeClamp);
  out[1] = surf2DLayeredread<int>(surface, 400, 0, 1, cudaBoundaryModeZero);
  out[2] = tex2DLayered<int>(texture, 0.5f, 0.5f, 1);
}

void filters() {
  float values[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  OK(cudaMallocArray(&resource.res.array.array, &format, 4, 2));
  OK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, values, 16, 16, 2, cudaMemcpyHostToDevice));
  auto at = [&](cudaTextureAddressMode mode, bool is_linear, bool is_unit, Floats x, float y) {
    cudaTextureDesc sampling = {{mode, mode}, (cudaTextureFilterMode)is_linear};
    sampling.normalizedCoords = is_unit, sampling.borderColor[0] = -1;
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    float* out = on_device(x);
    sample<<<1, x.size()>>>(texture, on_device(x), y, out);
    OK(cudaDestroyTextureObject(texture));
    return on_host(out, x.size());
  };
  EXPECT(at(cudaAddressModeClamp, false, false, {-3, 1.9, 9}, 1) == Floats({5, 6, 8}));
  EXPECT(at(cudaAddressModeBorder, false, false, {-0.5, 3.5, 4}, 0) == Floats({-1, 4, -1}));
  EXPECT(at(cudaAddressModeWrap, false, true, {-0.125, 1.375}, 0) == Floats({4, 2}));
  EXPECT(at(cudaAddressModeMirror, false, true, {-0.125, 1.375}, 0) == Floats({1, 3}));
  EXPECT(at(cudaAddressModeClamp, true, false, {0.5, 1, 1.75}, 1) == Floats({3, 3.5, 4.25}));
}

void linear_memory() {
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {on_device<unsigned char>({0, 255, 0, 51}), cudaCreateChannelDesc<uchar2>(), 4};
  cudaTextureDesc sampling = {};
  sampling.readMode = cudaReadModeNormalizedFloat;
  cudaTextureObject_t texture;
  float* out = on_device(Floats(3, 9));
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  fetch<<<1, 3>>>(texture, out);
  EXPECT(on_host(out, 3) == Floats({1, 0.2f, 0}));
}

void surfaces() {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  OK(cudaMalloc3DArray(&resource.res.array.array, &format, {3, 1, 2}, cudaArrayLayered | cudaArraySurfaceLoadStore));
  OK(cudaCreateSurfaceObject(&surface, &resource));
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  paint<<<1, 3>>>(surface, 0), paint<<<1, 3>>>(surface, 1);
  Ints all(6);
  cudaMemcpy3DParms box = {resource.res.array.array};
  box.dstPtr = make_cudaPitchedPtr(all.data(), 12, 3, 1), box.extent = {3, 1, 2}, box.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&box));
  int* out = on_device(Ints(3, 9));
  look<<<1, 1>>>(surface, texture, out);
  EXPECT(all == Ints({0, 1, 2, 10, 11, 12}) && on_host(out, 3) == Ints({12, 0, 10}));
}

void compiled_at_run_time() {
  nvrtcProgram program;
  const char* options[] = {"-arch=sm_80"};
  size_t size;
  OK(nvrtcCreateProgram(&program, "extern \"C\" __global__ void set(int* x) { *x = 6; }", "set.cu", 0, nullptr, nullptr));
  OK(nvrtcCompileProgram(program, 1, options));
  OK(nvrtcGetCUBINSize(program, &size));
  std::vector<char> image(size);
  OK(nvrtcGetCUBIN(program, image.data()));
  CUmodule module;
  CUfunction set;
  int* x = on_device(Ints(1));
  void* values[] = {&x};
  OK(cuModuleLoadData(&module, image.data()));
  OK(cuModuleGetFunction(&set, module, "set"));
  OK(cuLaunchKernel(set, 1, 1, 1, 1, 1, 1, 0, 0, values, nullptr));
  EXPECT(on_host(x, 1) == Ints{6});
}

int main() { RUN(filters), RUN(linear_memory), RUN(surfaces), RUN(compiled_at_run_time); }
