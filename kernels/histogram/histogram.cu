#include "histogram.h"

// Each block counts in shared memory, with one thread for each bin, and then adds its counts to the whole.
__global__ void count_bytes(unsigned* counts, const unsigned char* bytes, int n) {
  __shared__ unsigned of_block[kBins];
  of_block[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * kBins + threadIdx.x; i < n; i += gridDim.x * kBins) atomicAdd(&of_block[bytes[i]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], of_block[threadIdx.x]);
}

cudaError_t histogram(unsigned* counts, const unsigned char* bytes, int n, cudaStream_t stream) {
  if (cudaError_t error = cudaMemsetAsync(counts, 0, kBins * sizeof(unsigned), stream)) return error;
  count_bytes<<<n / (8 * kBins) + 1, kBins, 0, stream>>>(counts, bytes, n);
  return cudaGetLastError();
}
