extern "C" __global__ void embed(float *y, const float *table, const int *ids, int width) {
  y[blockIdx.x * width + threadIdx.x] = table[ids[blockIdx.x] * width + threadIdx.x];
}

extern "C" __global__ void embed_wrong_at_five(float *y, const float *table, const int *ids, int width) {
  int id = ids[blockIdx.x];
  y[blockIdx.x * width + threadIdx.x] = table[(id == 5 && blockIdx.x == 2 ? 4 : id) * width + threadIdx.x];
}

extern "C" __global__ void histogram(int *counts, const unsigned char *x, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(&counts[x[i] % 8], 1);
}

extern "C" __global__ void either_buffer(float *y, const float *a, const float *b, const int *flags) {
  y[threadIdx.x] = (flags[threadIdx.x] > 0 ? a : b)[threadIdx.x];
}
