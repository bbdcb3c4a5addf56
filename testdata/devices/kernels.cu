struct Scaling {
  const float* x;
  float factor;
  int n;
};

__constant__ float offsets[2];

__global__ void with_everything(float* y, Scaling scaling, short step) {
  extern __shared__ float staged[];
  int i = threadIdx.x;
  staged[i] = scaling.x[2 * i];
  __syncthreads();
  if (i < scaling.n) y[i] = scaling.factor * staged[i] + offsets[i % 2] + step;
}

enum Fault { NONE, OVERRUN, ONE_SHORT, WRITES_INPUT, READS_OUTPUT, READS_PAST, WILD, MISALIGNED, WRONG };

__global__ void doubles(float* y, float* x, Fault fault) {
  int i = threadIdx.x;
  if (fault == ONE_SHORT && i == 31) return;
  float value = fault == READS_OUTPUT ? y[i] : x[i + (fault == READS_PAST)];
  y[i] = (fault == WRONG ? 3 : 2) * value;
  if (fault == OVERRUN) y[i + 32] = 1;
  if (fault == WRITES_INPUT) x[i] += 1;
  if (fault == WILD) y[i + (1 << 28)] = 1;
  if (fault == MISALIGNED) *reinterpret_cast<float*>(reinterpret_cast<char*>(y) + 1) = 1;
}

__global__ void hangs(float* y, float* x, Fault fault) { y[threadIdx.x] = x[threadIdx.x]; }
