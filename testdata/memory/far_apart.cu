extern "C" __global__ void gather(float *y, const float *x, long long stride) {
  y[threadIdx.x] = x[threadIdx.x * stride];
}

extern "C" __global__ void gather_first(float *y, const float *x, long long stride) { y[threadIdx.x] = x[0]; }

extern "C" __global__ void gather_in_32_bits(float *y, const float *x, long long stride) {
  y[threadIdx.x] = x[int(threadIdx.x * stride)];
}

extern "C" __global__ void scatter(float *y, const float *x, long long stride) {
  y[threadIdx.x * stride] = x[threadIdx.x];
}

extern "C" __global__ void scatter_in_pairs(float *y, const float *x, long long stride) {
  y[(threadIdx.x | 1) * stride] = x[threadIdx.x];
}
