// grid: 1
// block: 64
// extra: zeros
// Two reads race with the store. The later one is thrown away, so the finding must name the earlier.
extern "C" __global__ void kernel(float* y, const float* x, volatile int* t) {
  int kept = t[0];  // race
  int unused = t[0];
  if (threadIdx.x == 0) t[0] = 7;  // race
  y[threadIdx.x] = x[threadIdx.x] + kept;
}
