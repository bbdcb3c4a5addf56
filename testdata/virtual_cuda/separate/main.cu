#include "both.h"

extern __device__ int counter;
__device__ void count(int amount);

static __global__ void run(int one) {
  if (threadIdx.x == 0) count(twice(one)), printf("counted %d\n", counter);
}

int main() {
  // So many threads that their registers have to be counted.
  run<<<1, 512>>>(1);
  return cudaDeviceSynchronize();
}
