// Launches in clusters, as programs write them.
#include <cooperative_groups.h>

#include <cstdio>

__device__ void exchange(int* y, bool waits) {
  __shared__ int own;
  auto cluster = cooperative_groups::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  y[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.num_blocks() - 1 - cluster.block_rank());
  if (waits) cluster.sync();
}

__global__ void __cluster_dims__(2) in_pairs(int* y, bool waits) { exchange(y, waits); }
__global__ void in_any(int* y) { exchange(y, true); }

void show(const char* name, cudaError_t error, int* y) {
  int found[4];
  cudaMemcpy(found, y, sizeof found, cudaMemcpyDeviceToHost);
  printf("%s: %s %d %d %d %d\n", name, cudaGetErrorName(error), found[0], found[1], found[2], found[3]);
}

int main() {
  int* y;
  cudaMalloc(&y, 16);
  in_pairs<<<4, 1>>>(y, true);
  show("declared", cudaGetLastError(), y);
  for (unsigned blocks : {4, 3}) {
    cudaLaunchAttribute size{cudaLaunchAttributeClusterDimension};
    size.val.clusterDim = {blocks, 1, 1};
    cudaLaunchConfig_t config{4, 1, 0, 0, &size, 1};
    cudaLaunchKernelEx(&config, in_any, y);
    show("given", cudaGetLastError(), y);
  }
  in_pairs<<<4, 1>>>(y, false);
  cudaDeviceSynchronize();
}
