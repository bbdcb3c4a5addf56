#include <block_limits.h>

__global__ void count_down(int* y) { y[threadIdx.x] = MOST_THREADS - 1 - threadIdx.x; }

int main() {
  int *y, first = 0;
  cudaMalloc(&y, MOST_THREADS * sizeof(int));
  count_down<<<1, MOST_THREADS>>>(y);
  cudaMemcpy(&first, y, sizeof first, cudaMemcpyDeviceToHost);
  return first != MOST_THREADS - 1;
}
