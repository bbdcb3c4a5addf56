// A word is loaded whole, and only the half that was written is used.
// grid: 1
// block: 64
// gives: i

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  __shared__ unsigned s[64];
  reinterpret_cast<volatile unsigned short *>(s)[2 * i] = i;
  y[i] = reinterpret_cast<volatile unsigned *>(s)[i] & 0xffff;
}
