// The midpoint of two integers, whose sum overflows.
// finding: wrong_value
// args: y: out s32[32]; low: in s32[32]; high: in s32[32]
// kernel: 1 x 32
// reference: 1 x 32

template <bool BUG> __global__ void kernel(int *y, const int *low, const int *high) {
  int a = low[threadIdx.x], b = high[threadIdx.x];
  y[threadIdx.x] = BUG ? (a + b) >> 1 : (a & b) + ((a ^ b) >> 1);  // here
}

__global__ void reference(int *y, const int *low, const int *high) {
  y[threadIdx.x] = ((long long)low[threadIdx.x] + high[threadIdx.x]) >> 1;
}
