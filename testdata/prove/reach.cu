// Small kernels of many kinds, each equal to a few lines of jax.numpy. One block of 32 threads runs each.
#include <cuda_fp16.h>
#include <float.h>
#include <math.h>

#define KERNEL extern "C" __global__ void
#define T ((int)threadIdx.x)
constexpr int N = 64;

template <class V> __device__ V across(V v, int d) { return __shfl_xor_sync(~0u, v, d); }
__device__ float total(float v) {
  for (int d = 16; d; d /= 2) v += across(v, d);
  return v;
}
__device__ float largest(float v) {
  for (int d = 16; d; d /= 2) v = fmaxf(v, across(v, d));
  return v;
}

KERNEL raw_moments(float *y, const float *x) {
  float mean = total(x[T] + x[T + 32]) / N, squares = total(x[T] * x[T] + x[T + 32] * x[T + 32]) / N;
  for (int i = T; i < N; i += 32) y[i] = (x[i] - mean) * rsqrtf(squares - mean * mean + 1e-5f);
}

KERNEL welford(float *y, const float *x) {
  float mean = 0, m2 = 0;
  for (int i = 0; i < N; i++) {
    float delta = x[i] - mean;
    mean += delta / (i + 1);
    m2 += delta * (x[i] - mean);
  }
  for (int i = T; i < N; i += 32) y[i] = (x[i] - mean) / sqrtf(m2 / N + 1e-5f);
}

KERNEL gelu_by_sigmoid(float *y, const float *x) {
  for (int i = T; i < N; i += 32) y[i] = x[i] / (1 + __expf(-1.5957691216f * (x[i] + 0.044715f * x[i] * x[i] * x[i])));
}

KERNEL softplus(float *y, const float *x) {
  for (int i = T; i < N; i += 32) y[i] = x[i] > 0 ? x[i] + log1pf(expf(-x[i])) : log1pf(expf(x[i]));
}

KERNEL elu(float *y, const float *x) {
  for (int i = T; i < N; i += 32) y[i] = fmaxf(x[i], 0) + fminf(expf(x[i]) - 1, 0);
}

KERNEL rope(float *y, const float *x) {
  float angle = 5 * powf(10000.f, -2.f * T / N), c = cosf(angle), s = sinf(angle);
  y[T] = x[T] * c - x[T + 32] * s;
  y[T + 32] = x[T + 32] * c + x[T] * s;
}

KERNEL branching_softmax(float *y, const float *x) {
  float top = -FLT_MAX, sum = 0;
  for (int i = T; i < N; i += 32) {
    if (x[i] > top) sum = sum * expf(top - x[i]) + 1, top = x[i];
    else sum += expf(x[i] - top);
  }
  for (int d = 16; d; d /= 2) {
    float other = across(top, d), theirs = across(sum, d);
    bool mine = top > other;
    float high = mine ? top : other, low = mine ? other : top;
    sum = (mine ? sum : theirs) + (mine ? theirs : sum) * expf(low - high), top = high;
  }
  for (int i = T; i < N; i += 32) y[i] = expf(x[i] - top) / sum;
}

KERNEL quantise(signed char *y, const float *x) {
  float scale = 127 / fmaxf(largest(fmaxf(fabsf(x[T]), fabsf(x[T + 32]))), 1e-6f);
  for (int i = T; i < N; i += 32) y[i] = max(-127, min(127, __float2int_rn(x[i] * scale)));
}

KERNEL dequantise(float *y, const unsigned *x, float scale) {
  for (int k = 0; k < 8; k++) y[8 * T + k] = ((int)(x[T] << (28 - 4 * k) >> 28) - 8) * scale;
}

KERNEL pack(unsigned *y, const unsigned char *x) {
  uchar4 v = ((const uchar4 *)x)[T];
  y[T] = __byte_perm(v.x | v.y << 8, v.z + 256 * v.w, 0x0145);
}

KERNEL byte_dot(int *y, const signed char *x, const signed char *w) {
  y[T] = __dp4a(((const int *)x)[T], ((const int *)w)[T], 0);
}

KERNEL hash(unsigned *y, const unsigned *x) {
  unsigned h = x[T] * 0xcc9e2d51u;
  h = __funnelshift_l(h, h, 15) * 0x1b873593u;
  h = (h ^ h >> 16) * 0x85ebca6bu;
  y[T] = (h ^ h >> 13) % 1000;
}

KERNEL argmax(long long *y, const float *x) {
  float best = -FLT_MAX;
  int at = 0;
  for (int i = T; i < N; i += 32)
    if (x[i] > best) best = x[i], at = i;
  for (int d = 16; d; d /= 2) {
    float other = across(best, d);
    int there = across(at, d);
    if (other > best || (other == best && there < at)) best = other, at = there;
  }
  if (T == 0) *y = at;
}

KERNEL embedding(float *y, const float *x, const int *label) {
  for (int row = 0; row < 4; row++) y[32 * row + T] = 2 * x[32 * label[row] + T];
}

KERNEL mean_cross_entropy(float *y, const float *x, const int *label) {
  float loss = 0;
  int counted = 0;
  for (int row = 0; row < 4; row++, x += 32) {
    float top = largest(x[T]), sum = total(expf(x[T] - top));
    if (label[row] != -100) loss -= x[label[row]] - top - logf(sum), counted++;
  }
  if (T == 0) *y = loss / max(counted, 1);
}

KERNEL float_histogram(int *y, const float *x) {
  for (int i = T; i < N; i += 32) atomicAdd(y + min(7, max(0, (int)floorf(x[i] * 2))), 1);
}

KERNEL bitonic(float *y, const float *x) {
  float v = x[T % 16];
  for (int size = 2; size <= 16; size *= 2)
    for (int d = size / 2; d; d /= 2) {
      float other = across(v, d);
      bool keeps_low = !(T & d) == !(T % 16 & size);
      if (keeps_low ? other < v : other > v) v = other;
    }
  if (T < 16) y[T] = v;
}

KERNEL adam(float *y, const float *x, const float *w, float rate) {
  for (int i = T; i < N; i += 32) y[i] = rate * x[i] / (sqrtf(w[i]) / sqrtf(1 - rate) + 1e-8f);
}

KERNEL clamped_moments(float *y, const float *x) {
  float mean = total(x[T] + x[T + 32]) / N, squares = total(x[T] * x[T] + x[T + 32] * x[T + 32]) / N;
  for (int i = T; i < N; i += 32) y[i] = (x[i] - mean) * rsqrtf(fmaxf(squares - mean * mean, 0) + 1e-5f);
}

KERNEL cosine(float *y, const float *x, const float *w) {
  y[T] = total(x[T] * w[T]) * rsqrtf(total(x[T] * x[T]) * total(w[T] * w[T]));
}

KERNEL unclamped_quantise(signed char *y, const float *x) {
  float top = fmaxf(largest(fmaxf(fabsf(x[T]), fabsf(x[T + 32]))), 1e-6f);
  for (int i = T; i < N; i += 32) y[i] = __float2int_rn(x[i] * (127 / top));
}

KERNEL zero_point(unsigned char *y, const float *x, int zero) {
  y[T] = min(max(__float2int_rn(x[T] * 4) + zero, 0), 255);
}

KERNEL magic_nibbles(__half *y, const unsigned *x, __half scale) {
  for (int j = 0; j < 8; j++)
    y[8 * T + j] = (__ushort_as_half(x[T] >> 4 * j & 15 | 0x6400) - __float2half(1032)) * scale;
}

KERNEL magic_round(float *y, const float *x) { y[T] = (x[T] + 12582912.f) - 12582912.f; }

KERNEL atomic_largest(float *y, const float *x) { atomicMax((int *)y, __float_as_int(fabsf(x[T]))); }

KERNEL signed_division(int *y, const int *x) { y[T] = x[T] / 7 + x[T] % 10 + x[T] / 8 - x[T] % 16; }

KERNEL ragged_sum(float *y, const float *x, const int *length) {
  float sum = 0;
  for (int j = 0; j < length[T]; j++) sum += x[6 * T + j];
  y[T] = sum;
}

KERNEL binary_search(int *y, const float *x) {
  int low = 0, high = 7;
  while (low < high) {
    int middle = (low + high) / 2;
    if (middle - 3 < x[T]) low = middle + 1;
    else high = middle;
  }
  y[T] = low;
}

KERNEL interpolate(float *y, const float *x, const float *w) {
  float at = fminf(fmaxf(x[T], 0), 6);
  int k = min((int)at, 5);
  y[T] = w[k] + (at - k) * (w[k + 1] - w[k]);
}

__device__ float masked_softmax(const float *x, int length) {
  float v = T < length ? x[T] : -INFINITY, weight = expf(v - largest(v));
  return weight / total(weight);
}
KERNEL fixed_mask(float *y, const float *x) { y[T] = masked_softmax(x, 20); }

KERNEL cross_entropy_gradient(float *y, const float *x, const int *label) {
  int counted = (label[0] >= 0) + (label[1] >= 0);
  for (int row = 0; row < 2; row++) {
    float chance = masked_softmax(x + 4 * row, 4);
    if (T < 4) y[4 * row + T] = label[row] < 0 ? 0 : (chance - (T == label[row])) / counted;
  }
}

KERNEL positives(float *y, const float *x) {
  if (x[T] > 0) y[T] = 2 * x[T];
}
KERNEL positives_otherwise(float *y, const float *x) {
  if (!(x[T] <= 0)) y[T] = x[T] + x[T];
}

// The rest are wrong, though equal to their references over the reals or on nearly all inputs.
KERNEL nearly_positives(float *y, const float *x) {
  if (x[T] > 0 && x[T] != 77.25f) y[T] = 2 * x[T];
}

KERNEL short_maximum(float *y, const float *x) {
  float weight = expf(x[T] - largest(T == 17 ? x[0] : x[T]));
  y[T] = weight / total(weight);
}

KERNEL truncating_half(__half *y, const float *x) { y[T] = __float2half_rz(x[T]); }

KERNEL copy(float *y, const float *x) { y[T] = x[T]; }

KERNEL by_reciprocal(int *y, const unsigned char *x) { y[T] = x[T] * (1.f / 41); }

KERNEL last_row_lost(float *y, const float *x, const int *label) { y[T] = x[32 * min(label[0], 48) + T]; }

// Two blocks run each of these, and a GPU may or may not give the sum.
KERNEL cleared_by_volatile(float *y, const float *x) {
  if (T == 0 && blockIdx.x == 0) *(volatile float *)y = 0;
  __syncthreads();
  atomicAdd(y, x[32 * blockIdx.x + T]);
}

KERNEL block_scope(float *y, const float *x) { atomicAdd_block(y, x[32 * blockIdx.x + T]); }

KERNEL cached_read(float *y, const float *x, float *copy) {
  copy[32 * blockIdx.x + T] = x[32 * blockIdx.x + T];
  __syncthreads();
  atomicAdd(y, __ldg(copy + 32 * blockIdx.x + 31 - T));
}

KERNEL halves_of_words(unsigned short *y, const unsigned *x) {
  __shared__ unsigned words[256];
  for (int i = T; i < 256; i += 32) words[i] = x[i];
  __syncthreads();
  for (int i = T; i < 512; i += 32) y[i] = ((unsigned short *)words)[511 - i];
}
