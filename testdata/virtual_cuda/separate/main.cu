#include <cstdio>

extern __device__ int counter;
__device__ void count(int amount);

__global__ void run() { count(2), printf("counted %d\n", counter); }

int main() {
  run<<<1, 1>>>();
  return cudaDeviceSynchronize();
}
