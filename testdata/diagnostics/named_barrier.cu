// One warp produces and the other consumes.
// grid: 1
// block: 64
// gives: where(i < 32, 0, x[63 - i])

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ float s[32];
  if (i < 32) {
    s[i] = x[i];
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    y[i] = 0;
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    y[i] = s[63 - i];
  }
}
