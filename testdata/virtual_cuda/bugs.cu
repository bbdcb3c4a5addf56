// A comment names the kernel or call, the finding, and the role of the line that it is on.
#include <cooperative_groups.h>
#include <cublas_v2.h>

#include <cassert>

#include "check.h"

#define KERNEL(name) __global__ void name(int* x) { x[threadIdx.x] = 1; }
KERNEL(in_streams) KERNEL(in_graph) KERNEL(after_free) KERNEL(unchecked) KERNEL(first_half)

template <class T> __global__ void overrun(T* x) {
  x[threadIdx.x] = 1;  // overrun<int> out_of_bounds_write write
}
__global__ void insists(int n) {
  assert(n > 0);  // insists crash call
}
__global__ void waits_for_grid() { cooperative_groups::this_grid().sync(); }

void unwritten() {
  int *x, back[4];
  cudaMalloc(&x, sizeof back);  // first_half unwritten_output allocation
  first_half<<<1, 2>>>(x);  // first_half unwritten_output launch
  cudaMemcpy(back, x, sizeof back, cudaMemcpyDeviceToHost);  // first_half unwritten_output use
}

void no_wait() {
  int* x = on_device(Ints(4));
  cudaStream_t first, second;
  cudaStreamCreate(&first), cudaStreamCreate(&second);
  cudaMemsetAsync(x, 0, 16, first);  // in_streams race write
  in_streams<<<1, 4, 0, second>>>(x);  // in_streams race launch
}

void no_edge() {
  int* x = on_device(Ints(4));
  void* values[] = {&x};
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t node;
  cudaKernelNodeParams launch = {(void*)in_graph, 1, 1, 0, values};
  cudaGraphCreate(&graph, 0);
  cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch);  // in_graph race launch
  cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, 0);
}

void outside() {
  int *x = on_device(Ints(4)), back[5];
  overrun<<<1, 5>>>(x);  // overrun<int> out_of_bounds_write launch
  EXPECT(cudaMemcpy(back, x, sizeof back, cudaMemcpyDeviceToHost));  // cudaMemcpy out_of_bounds_read read
}

void library() {
  float *x = on_device(Floats(4)), own[4] = {};
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSscal(handle, 3, own, x, 2);  // cublasSscal out_of_bounds_read read
  cublasScopy(handle, 4, own, 1, x, 1);  // cublasScopy out_of_bounds_read use
}

void freed() {
  int* x = on_device(Ints(4));
  cudaFree(x);  // after_free use_after_free free
  after_free<<<1, 1>>>(x);  // after_free use_after_free launch
  EXPECT(cudaFree(x) == cudaErrorInvalidValue);  // cudaFree use_after_free free
}

void faults() {
  cudaGetLastError();
  insists<<<1, 1>>>(0);
  EXPECT(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaErrorAssert);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert && cudaDeviceReset() == cudaSuccess);
  waits_for_grid<<<2, 1>>>();  // waits_for_grid crash launch
  EXPECT(cudaDeviceSynchronize() == cudaErrorLaunchFailure && cudaDeviceReset() == cudaSuccess);
}

void unnoticed() {
  unchecked<<<1, 2048>>>(nullptr);  // unchecked failed_launch launch
  // This does not return the error of a launch that never began.
  OK(cudaDeviceSynchronize());
}

int main() { RUN(unwritten), RUN(no_wait), RUN(no_edge), RUN(outside), RUN(library), RUN(freed), RUN(faults), RUN(unnoticed); }
