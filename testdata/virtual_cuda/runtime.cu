// Correct uses of the runtime. None may give a finding.
#include <cooperative_groups.h>

#include <thread>

#include "check.h"

struct Mixed { char tag; double weight; int* out; };
__constant__ int factors[2] = {2, 3};
__device__ int total = 5;
__managed__ int shared_with_host = 1;

__global__ void add(int* x, int amount) { x[threadIdx.x] += amount; }
__global__ void copy(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void unpack(short first, Mixed mixed) { *mixed.out = first + mixed.tag + mixed.weight; }
__global__ void use_variables() { total += factors[0] * factors[1], shared_with_host *= 7; }
__global__ void __launch_bounds__(128) bounded() {}
__global__ void print(const char* name) { printf("%s %d|%-4u|%5.2f|%lld|%#x|%c|%%\n", name, -(int)threadIdx.x, 7u, 1.5f, 1ll << 40, 255, 'z'); }
__global__ void architecture(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__;
#endif
}
__global__ void stage(int* out, int last) {
  extern __shared__ int buffer[];
  buffer[last] = 9;
  __syncthreads();
  *out = buffer[last];
}
__global__ void rotate(int* x, int* y) {
  x[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  y[blockIdx.x] = x[(blockIdx.x + 1) % gridDim.x];
}

void arguments() {
  int* out = on_device<int>({0});
  unpack<<<1, 1>>>(-3, {10, 2.0, out});
  EXPECT(on_host(out, 1) == Ints{9});
}

void device() {
  cudaDeviceProp properties;
  int major, most, *arch = on_device<int>({0});
  OK(cudaGetDeviceProperties(&properties, 0));
  OK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  OK(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  EXPECT(major == 8 && properties.major == 8 && properties.multiProcessorCount == 108 && most == 163 << 10);
  architecture<<<1, 1>>>(arch);
  EXPECT(on_host(arch, 1) == Ints{800});
  EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice && cudaGetLastError() == cudaErrorInvalidDevice);
}

void variables() {
  int five = 5, result;
  OK(cudaMemcpyToSymbol(factors, &five, sizeof five, sizeof five));
  shared_with_host += 1;
  use_variables<<<1, 1>>>();
  OK(cudaMemcpyFromSymbol(&result, total, sizeof result));
  EXPECT(result == 15 && shared_with_host == 14);
  EXPECT(cudaMemcpyToSymbol(factors, &five, sizeof five, 8) == cudaErrorInvalidValue && cudaGetLastError());
}

void pitches() {
  int rows[2][3] = {{1, 2, 3}, {4, 5, 6}}, back[2][3], *there;
  size_t pitch;
  OK(cudaMallocPitch(&there, &pitch, 12, 2));
  OK(cudaMemcpy2D(there, pitch, rows, 12, 12, 2, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(there + 1, pitch, 0, 4, 2));
  cudaMemcpy3DParms box = {};
  box.srcPtr = make_cudaPitchedPtr(there, pitch, 3, 2), box.dstPtr = make_cudaPitchedPtr(back, 12, 3, 2);
  box.extent = make_cudaExtent(12, 2, 1), box.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&box));
  EXPECT(Ints(back[0], back[0] + 6) == Ints({1, 0, 3, 4, 0, 6}));
}

void host_memory() {
  int *managed, *pinned, own[2] = {1, 2};
  OK(cudaMallocManaged(&managed, 8));
  OK(cudaMallocHost(&pinned, 8));
  OK(cudaHostRegister(own, sizeof own, 0));
  for (int round = 0; round < 4; ++round) {
    own[1] = round / 3;
    copy<<<1, 2>>>(managed, own);
    copy<<<1, 2>>>(pinned, managed);
    OK(cudaDeviceSynchronize());
  }
  cudaPointerAttributes about;
  OK(cudaPointerGetAttributes(&about, managed + 1));
  EXPECT(pinned[1] == 1 && about.type == cudaMemoryTypeManaged);
  OK(cudaHostUnregister(own));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(managed));
}

void repeats() {
  int *x = on_device<int>({1}), *y = on_device<int>({0}), eight = 8;
  for (int round = 0; round < 5; ++round) copy<<<1, 1>>>(y, x);
  add<<<1, 1>>>(x, 1);
  copy<<<1, 1>>>(y, x);
  EXPECT(on_host(y, 1) == Ints{2});
  copy<<<1, 1>>>(y, x);
  OK(cudaMemcpy(y, &eight, 4, cudaMemcpyHostToDevice));
  copy<<<1, 1>>>(y, x);
  for (int round = 0; round < 5; ++round) add<<<1, 1>>>(y, 1);
  EXPECT(on_host(y, 1) == Ints{7});
}

void launch_errors() {
  int* x = on_device<int>({0});
  add<<<0, 1>>>(x, 1);
  EXPECT(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
  EXPECT(!strcmp(cudaGetErrorString(cudaGetLastError()), "invalid configuration argument") && !cudaGetLastError());
  add<<<1, dim3(64, 32)>>>(x, 1);
  std::thread([] { EXPECT(cudaGetLastError() == cudaSuccess); }).join();
  EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration);
  bounded<<<1, 256>>>();
  EXPECT(cudaGetLastError() != cudaSuccess);
  stage<<<1, 1, 64 << 10>>>(x, 16000);
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue && on_host(x, 1) == Ints{0});
  OK(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10));
  stage<<<1, 1, 64 << 10>>>(x, 16000);
  EXPECT(on_host(x, 1) == Ints{9});
}

void occupancy() {
  int blocks, grid, block;
  cudaFuncAttributes about;
  OK(cudaFuncGetAttributes(&about, bounded));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, stage, 64, 40 << 10));
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, add));
  EXPECT(about.maxThreadsPerBlock == 128 && about.numRegs > 0 && blocks == 4 && grid == 216 && block == 1024);
}

void cooperative() {
  int *x = on_device(Ints(3)), *y = on_device(Ints(3));
  void* values[] = {&x, &y};
  OK(cudaLaunchCooperativeKernel(rotate, 3, 1, values));
  EXPECT(on_host(y, 3) == Ints({1, 2, 0}));
  EXPECT(cudaLaunchCooperativeKernel(rotate, 100000, 1, values) == cudaErrorCooperativeLaunchTooLarge && cudaGetLastError());
  cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
  attribute.val.cooperative = 1;
  cudaLaunchConfig_t configuration = {2, 1, 0, 0, &attribute, 1};
  OK(cudaLaunchKernelEx(&configuration, rotate, x, y));
  EXPECT(on_host(y, 2) == Ints({1, 0}));
}

cudaStream_t first, second;
cudaEvent_t event;

void streams() {
  int *x, result = 0;
  OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
  OK(cudaStreamCreate(&second));
  OK(cudaEventCreate(&event));
  OK(cudaMallocAsync(&x, 4, first));
  OK(cudaMemsetAsync(x, 0, 4, first));
  add<<<1, 1, 0, first>>>(x, 3);
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  add<<<1, 1, 0, second>>>(x, 4);
  OK(cudaMemcpyAsync(&result, x, 4, cudaMemcpyDefault, second));
  OK(cudaLaunchHostFunc(second, [](void* value) { *(int*)value *= 2; }, &result));
  OK(cudaFreeAsync(x, second));
  OK(cudaStreamSynchronize(second));
  EXPECT(result == 14);
}

void captured_graph() {
  int *x = on_device<int>({0}), *y = on_device<int>({0});
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  add<<<1, 1, 0, first>>>(x, 1);
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  copy<<<1, 1, 0, second>>>(y, x);
  OK(cudaEventRecord(event, second));
  OK(cudaStreamWaitEvent(first, event));
  add<<<1, 1, 0, first>>>(x, 10);
  OK(cudaStreamEndCapture(first, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  EXPECT(on_host(x, 1) == Ints{0});
  OK(cudaGraphLaunch(executable, first));
  OK(cudaGraphLaunch(executable, first));
  OK(cudaStreamSynchronize(first));
  EXPECT(on_host(x, 1) == Ints{22} && on_host(y, 1) == Ints{12});
  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  EXPECT(cudaStreamSynchronize(first) == cudaErrorStreamCaptureUnsupported);
  EXPECT(cudaStreamEndCapture(first, &graph) == cudaErrorStreamCaptureInvalidated && cudaGetLastError());
}

void built_graph() {
  int *x = on_device<int>({0}), amount = 2;
  void* values[] = {&x, &amount};
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t fill, kernel;
  cudaMemsetParams filling = {x, 0, 40, 4, 1, 1};
  cudaKernelNodeParams launch = {(void*)add, 1, 1, 0, values};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &filling));
  OK(cudaGraphAddDependencies(graph, &fill, &kernel, nullptr, 1));
  OK(cudaGraphInstantiate(&executable, graph));
  amount = 5;
  OK(cudaGraphLaunch(executable, 0));
  EXPECT(on_host(x, 1) == Ints{42});
  OK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
  OK(cudaGraphLaunch(executable, 0));
  EXPECT(on_host(x, 1) == Ints{45});
}

void graph_memory() {
  int given = 6, result = 0;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t nodes[4];
  cudaMemAllocNodeParams memory = {};
  memory.bytesize = 4;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemAllocNode(nodes, graph, nullptr, 0, &memory));
  OK(cudaGraphAddMemcpyNode1D(nodes + 1, graph, nodes, 1, memory.dptr, &given, 4, cudaMemcpyHostToDevice));
  OK(cudaGraphAddMemcpyNode1D(nodes + 2, graph, nodes + 1, 1, &result, memory.dptr, 4, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddMemFreeNode(nodes + 3, graph, nodes + 2, 1, memory.dptr));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, 0));
  OK(cudaDeviceSynchronize());
  EXPECT(result == 6);
}

void printing() { print<<<1, 2>>>(on_device<char>({'h', 'i', 0})); }

int main() {
  RUN(arguments), RUN(device), RUN(variables), RUN(pitches), RUN(host_memory), RUN(repeats), RUN(launch_errors);
  RUN(occupancy), RUN(cooperative), RUN(streams), RUN(graph_memory), RUN(captured_graph), RUN(built_graph), RUN(printing);
}
