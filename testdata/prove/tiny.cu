// Kernels small enough to be mutated thousands of times. One block of four threads runs each.
#define KERNEL extern "C" __global__ void
#define T ((int)threadIdx.x)

template <class V> __device__ V across(V v, int d) { return __shfl_xor_sync(15, v, d); }

KERNEL matmul(float *y, const float *x, const float *w) {
  __shared__ float a[4], b[4];
  float sum = 0;
  for (int k = 0; k < 4; k += 2) {
    a[T] = x[T / 2 * 4 + k + T % 2], b[T] = w[2 * k + T];
    __syncthreads();
    sum += a[T & 2] * b[T & 1] + a[T | 1] * b[T | 2];
    __syncthreads();
  }
  y[T] = sum;
}

KERNEL softmax(float *y, const float *x) {
  float top = x[T], sum = 1;
  for (int d = 2; d; d /= 2) {
    float other = across(top, d), theirs = across(sum, d);
    if (other > top) sum = sum * __expf(top - other) + theirs, top = other;
    else sum += theirs * __expf(other - top);
  }
  y[T] = __expf(x[T] - top) / sum;
}

KERNEL layer_norm(float *y, const float *x, const float *w) {
  __shared__ float all[4];
  all[T] = x[T];
  __syncthreads();
  float sum = 0, squares = 0;
  for (int i = 0; i < 4; i++) sum += all[i], squares += all[i] * all[i];
  y[T] = (all[T] - sum / 4) * rsqrtf(squares / 4 - sum * sum / 16 + 0.25f) * w[T];
}

KERNEL huber(float *y, const float *x, const float *w) {
  float error = fabsf(x[T] - w[T]);
  y[T] = (error < 1 ? error * error / 2 : error - 0.5f) + fmaxf(x[T] + w[0], 0) / 3;
}

KERNEL gate(float *y, const float *x, const float *w) { y[T] = w[T] / (1 + expf(-x[T])); }

KERNEL argmax(int *y, const float *x) {
  float best = fmaxf(x[T], x[T + 4]);
  int at = x[T] >= x[T + 4] ? T : T + 4;
  for (int d = 2; d; d /= 2) {
    float other = across(best, d);
    int there = across(at, d);
    if (other > best || (other == best && there < at)) best = other, at = there;
  }
  if (T == 0) *y = at;
}

KERNEL pick(float *y, const float *x, const int *label) { y[T] = label[T] == -1 ? 0 : 1 - x[3 * T + label[T]]; }

KERNEL histogram(int *y, const int *label) {
  __shared__ int bins[4];
  bins[T] = 0;
  __syncthreads();
  if (label[T] >= 0) atomicAdd(bins + label[T], 1);
  __syncthreads();
  y[T] = bins[T];
}

KERNEL sort(float *y, const float *x) {
  float v = x[T];
  float other = across(v, 1);
  v = T & 1 ? fmaxf(v, other) : fminf(v, other);
  other = across(v, 3);
  v = T & 2 ? fmaxf(v, other) : fminf(v, other);
  other = across(v, 1);
  y[T] = (T & 1 ? other > v : other < v) ? other : v;
}

KERNEL quantise(int *y, const float *x) { y[T] = max(-7, min(7, __float2int_rn(x[T] * 4))); }

KERNEL bits(unsigned *y, const unsigned *x) {
  unsigned h = x[T] ^ x[T] >> 7;
  y[T] = __byte_perm(h, x[3 - T], 0x5140) + (h << 20 >> 28) + h % 10;
}
