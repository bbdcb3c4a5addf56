// A vector load from rows of 6 floats.
// args: y: out f32[8]; x: in f32[8, 6]
// reference: 1 x 8
// kernel: 1 x 8
// finding: misaligned_access

__global__ void reference(float *y, const float *x) {
  x += 6 * threadIdx.x;
  y[threadIdx.x] = x[0] + x[1] + x[2] + x[3];
}

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  x += 6 * threadIdx.x;
  float4 v = BUG ? *(const float4 *)x : make_float4(x[0], x[1], x[2], x[3]);  // here
  y[threadIdx.x] = (v.x + v.y) + (v.z + v.w);
}
