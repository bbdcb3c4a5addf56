// A softmax whose maximum leaves out the last cell. Over the reals it is right.
// finding: special_value
// args: y: out f32[37]; x: in f32[37]
// kernel: 1 x 37
// reference: 1 x 37

template <bool BUG> __global__ void kernel(float *y, const float *x) {
  float top = x[0], sum = 0;
  for (int j = 0; j < (BUG ? 36 : 37); ++j) top = fmaxf(top, x[j]);
  for (int j = 0; j < 37; ++j) sum += __expf(x[j] - top);
  y[threadIdx.x] = __expf(x[threadIdx.x] - top) / sum;  // here
}

__global__ void reference(float *y, const float *x) {
  float top = x[36], sum = 0;
  for (int j = 0; j < 36; ++j) top = fmaxf(top, x[j]);
  for (int j = 0; j < 37; ++j) sum += expf(x[j] - top);
  y[threadIdx.x] = expf(x[threadIdx.x] - top) / sum;
}
