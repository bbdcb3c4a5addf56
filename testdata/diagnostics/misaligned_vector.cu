// A 16-byte load at an address that is a multiple of 4 only.
// grid: 1
// block: 64

extern "C" __global__ void kernel(float *y, const float *x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 v = *reinterpret_cast<const float4 *>(x + i / 2);  // misaligned_access
  y[i] = v.x + v.y + v.z + v.w;
}
