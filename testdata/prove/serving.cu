// What serving a model needs besides arithmetic. Each template has a right form, at 0, and wrong twins.
#include <cuda_bf16.h>
#include <math.h>
#include <stdint.h>

// Rounding to bf16 by the bits.

template <int kFault>
__device__ uint16_t rounded_bits(float value) {
  uint32_t bits = __float_as_uint(value);
  uint32_t bias = kFault == 1 ? 0 : kFault == 2 ? 0x8000 : 0x7fff + ((bits >> 16) & 1);
  return (bits + bias) >> 16;
}

template <int kFault>
__global__ void to_bf16(uint16_t* y, const float* x) {
  y[threadIdx.x] = rounded_bits<kFault>(x[threadIdx.x]);
}

template <int kFault>
__global__ void guarded_fma_to_bf16(uint16_t* y, const float* a, const float* b, const float* c) {
  float value = a[threadIdx.x] * b[threadIdx.x] + c[threadIdx.x];
  y[threadIdx.x] = isnan(value) ? 0x7fc0 : rounded_bits<kFault>(value);
}

__global__ void quotient_to_bf16(uint16_t* y, const float* a, const float* b) {
  uint32_t bits = __float_as_uint(a[threadIdx.x] / b[threadIdx.x]);
  if ((bits & 0x7fffffff) > 0x7f800000) {
    y[threadIdx.x] = (bits >> 16) | 64;
  } else {
    y[threadIdx.x] = (bits + (0x7fff + ((bits >> 16) & 1))) >> 16;
  }
}

__global__ void pairs_to_bf16(uint32_t* y, const float2* x) {
  uint32_t halves[] = {__float_as_uint(2 * x[threadIdx.x].x), __float_as_uint(2 * x[threadIdx.x].y)};
  for (uint32_t& bits : halves) {
    if (~bits & 0x7f800000) {
      bits += 0x7fff + ((bits >> 16) & 1);
    } else if (bits & 0xffff) {
      bits |= 0x10000;
    }
  }
  y[threadIdx.x] = halves[0] >> 16 | (halves[1] & 0xffff0000);
}

// Floor division.

template <typename T, int kFault>
__global__ void floor_divide(T* quotient, T* rest, const T* a, const T* b) {
  T x = a[threadIdx.x], y = b[threadIdx.x], q = x / y, r = x % y;
  bool is_short = (kFault == 1 ? r != 0 && x != 77777 : r != 0) && (r ^ y) < 0;
  quotient[threadIdx.x] = q - is_short;
  rest[threadIdx.x] = is_short ? r + y : r;
}

template <typename T>
__global__ void floor_divide_by_signs(T* quotient, T* rest, const T* a, const T* b) {
  T x = a[threadIdx.x], y = b[threadIdx.x], q = x / y;
  if ((x < 0) != (y < 0) && q * y != x) --q;
  quotient[threadIdx.x] = q;
  rest[threadIdx.x] = x - q * y;
}

template <typename T, int kDivisor>
__global__ void floor_divide_by(T* quotient, T* rest, const T* a) {
  T x = a[threadIdx.x];
  quotient[threadIdx.x] = x / kDivisor - (x % kDivisor < 0);
  rest[threadIdx.x] = (x % kDivisor + kDivisor) % kDivisor;
}

__global__ void wrap_around(int* rest, const int* a, const int* b) {
  int y = b[threadIdx.x];
  rest[threadIdx.x] = (a[threadIdx.x] % y + y) % y;
}

__global__ void float_remainder(float* rest, const float* a, const float* b) {
  float y = b[threadIdx.x], r = fmodf(a[threadIdx.x], y);
  rest[threadIdx.x] = r != 0 && (r < 0) != (y < 0) ? r + y : r;
}

// NF4.

__constant__ float kLevels[16] = {-1.0f, -0.6961928009986877f, -0.5250730514526367f, -0.39491748809814453f,
                                  -0.28444138169288635f, -0.18477343022823334f, -0.09105003625154495f, 0.0f,
                                  0.07958029955625534f, 0.16093020141124725f, 0.24611230194568634f, 0.33791524171829224f,
                                  0.44070982933044434f, 0.5626170039176941f, 0.7229568362236023f, 1.0f};

__device__ float level_by_tree(uint8_t code) {
  if (code & 8) {
    if (code & 4) return code & 2 ? (code & 1 ? 1.0f : 0.7229568362236023f) : (code & 1 ? 0.5626170039176941f : 0.44070982933044434f);
    return code & 2 ? (code & 1 ? 0.33791524171829224f : 0.24611230194568634f) : (code & 1 ? 0.16093020141124725f : 0.07958029955625534f);
  }
  if (code & 4) return code & 2 ? (code & 1 ? 0.0f : -0.09105003625154495f) : (code & 1 ? -0.18477343022823334f : -0.28444138169288635f);
  return code & 2 ? (code & 1 ? -0.39491748809814453f : -0.5250730514526367f) : (code & 1 ? -0.6961928009986877f : -1.0f);
}

template <bool kByTree>
__global__ void dequantise_bytes(float* y, const uint8_t* packed, const float* absmax) {
  uint8_t codes[] = {uint8_t(packed[threadIdx.x] >> 4), uint8_t(packed[threadIdx.x] & 15)};
  for (int i = 0; i < 2; ++i) {
    y[2 * threadIdx.x + i] = (kByTree ? level_by_tree(codes[i]) : kLevels[codes[i]]) * absmax[threadIdx.x / 8];
  }
}

template <int kFault>
__global__ void dequantised_dot(float* y, const uint32_t* packed, const float* absmax, const float* table, const float* x) {
  __shared__ float levels[16];
  if (threadIdx.x < 16) levels[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  uint32_t word = packed[threadIdx.x];
  if (kFault == 1 && word == 0x12345678) word = 0;
  float sum = 0;
  for (int i = 0; i < 8; ++i) sum += levels[word >> 4 * i & 15] * absmax[threadIdx.x / 8] * x[8 * threadIdx.x + i];
  for (int offset = 16; offset; offset /= 2) sum += __shfl_xor_sync(~0u, sum, offset);
  if (threadIdx.x == 0) *y = sum;
}

template <int kCode, int kStep, int kFault>
__device__ uint8_t search(float scaled) {
  constexpr float kMiddles[] = {-0.8480964f, -0.6106329f, -0.45999527f, -0.33967942f, -0.2346074f,
                                -0.13791174f, -0.045525018f, 0.03979015f, 0.12025525f, 0.20352125f,
                                0.29201376f, 0.38931254f, 0.50166345f, 0.6427869f, 0.86147845f};
  if constexpr (kStep == 0) {
    return kCode;
  } else if (scaled > kMiddles[kCode + kStep - 1] + (kFault == 1 && kCode + kStep == 13) * 1e-4f) {
    return search<kCode + kStep, kStep / 2, kFault>(scaled);
  } else {
    return search<kCode, kStep / 2, kFault>(scaled);
  }
}

template <int kFault>
__global__ void code_by_search(uint8_t* y, const float* x) {
  y[threadIdx.x] = search<0, 8, kFault>(x[threadIdx.x]);
}

__global__ void quantise_by_search(uint8_t* packed, float* absmax, const float* x) {
  float pair[] = {x[2 * threadIdx.x], x[2 * threadIdx.x + 1]};
  float largest = fmaxf(fmaxf(fabsf(pair[0]), fabsf(pair[1])), 1e-8f);
  for (int offset = 16; offset; offset /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, offset));
  packed[threadIdx.x] = search<0, 8, 0>(pair[0] * (1 / largest)) << 4 | search<0, 8, 0>(pair[1] * (1 / largest));
  if (threadIdx.x == 0) *absmax = largest;
}

__global__ void nearest_level(uint8_t* y, const float* x) {
  int best = 0;
  for (int i = 1; i < 16; ++i) {
    if (fabsf(x[threadIdx.x] - kLevels[i]) < fabsf(x[threadIdx.x] - kLevels[best])) best = i;
  }
  y[threadIdx.x] = best;
}

// Top-k.

template <int kK, int kFault>
__global__ void top_k_by_argmax(float* values, int* indices, const float* x, int n) {
  float own = threadIdx.x < n ? x[blockIdx.x * n + threadIdx.x] : -INFINITY;
  for (int round = 0; round < kK; ++round) {
    float best = own;
    int at = threadIdx.x;
    for (int offset = 16; offset; offset /= 2) {
      float other = __shfl_xor_sync(~0u, best, offset);
      int other_at = __shfl_xor_sync(~0u, at, offset);
      if (other > best || (other == best && other_at < at)) best = other, at = other_at;
    }
    if (threadIdx.x == 0) values[blockIdx.x * kK + round] = best, indices[blockIdx.x * kK + round] = at;
    if (kFault == 1 ? own == best : threadIdx.x == at) own = -INFINITY;
  }
}

template <int kK, bool kLastTieFirst>
__global__ void top_k_by_insertion(float* values, int* indices, const float* x, int n) {
  float best[kK];
  int at[kK];
  for (int i = 0; i < kK; ++i) best[i] = -INFINITY, at[i] = -1;
  for (int j = 0; j < n; ++j) {
    float value = x[threadIdx.x * n + j];
    if (kLastTieFirst ? value < best[kK - 1] : value <= best[kK - 1]) continue;
    best[kK - 1] = value, at[kK - 1] = j;
#pragma unroll
    for (int i = kK - 1; i; --i) {
      if (kLastTieFirst ? value >= best[i - 1] : best[i] > best[i - 1]) {
        best[i] = best[i - 1], at[i] = at[i - 1];
        best[i - 1] = value, at[i - 1] = j;
      }
    }
  }
  for (int i = 0; i < kK; ++i) values[threadIdx.x * kK + i] = best[i], indices[threadIdx.x * kK + i] = at[i];
}

template <int kK, int kN>
__global__ void top_k_by_network(float* values, int* indices, const float* x) {
  __shared__ float keys[kN];
  __shared__ int places[kN];
  int i = threadIdx.x;
  keys[i] = x[blockIdx.x * kN + i], places[i] = i;
  __syncthreads();
  for (int size = 2; size <= kN; size *= 2) {
    for (int stride = size / 2; stride; stride /= 2) {
      int j = i ^ stride;
      if (j > i && (i & size ? keys[i] > keys[j] : keys[i] < keys[j])) {
        float key = keys[i];
        int place = places[i];
        keys[i] = keys[j], places[i] = places[j];
        keys[j] = key, places[j] = place;
      }
      __syncthreads();
    }
  }
  if (i < kK) values[blockIdx.x * kK + i] = keys[i], indices[blockIdx.x * kK + i] = places[i];
}

// Loops whose length depends on data.

__global__ void segment_sums(float* y, const float* x, const int* lengths) {
  int start = 0;
  for (int i = 0; i < threadIdx.x; ++i) start += lengths[i];
  float sum = 0;
  for (int i = start; i < start + lengths[threadIdx.x]; ++i) sum += x[i];
  y[threadIdx.x] = sum;
}

__global__ void sparse_product(float* y, const int* starts, const int* columns, const float* entries, const float* x) {
  float sum = 0;
  for (int i = starts[threadIdx.x]; i < starts[threadIdx.x + 1]; ++i) sum += entries[i] * x[columns[i]];
  y[threadIdx.x] = sum;
}

// On one input in 64, the first twin's segments overlap, and the second reads its neighbour's.
template <int kFault>
__global__ void repeat_by_lengths(float* y, const float* x, const int* lengths) {
  int start = 0;
  for (int i = 0; i < threadIdx.x; ++i) start += lengths[i];
  bool is_rare = threadIdx.x == 2 && lengths[0] == 1 && lengths[1] == 2 && lengths[2] == 1;
  float value = kFault == 2 && is_rare ? x[2] + y[start - 1] - x[1] : x[threadIdx.x];
  for (int i = start - (kFault == 1 && is_rare); i < start + lengths[threadIdx.x]; ++i) y[i] = value;
}

// Lists the tokens by expert, with each expert's padded to whole blocks.
template <int kExperts, int kThreads, int kFault>
__global__ void align_to_blocks(int* sorted, int* experts, int* total, const int* ids, int tokens, int block, int room) {
  __shared__ int counts[kThreads + 1][kExperts], starts[kExperts + 1];
  int t = threadIdx.x, share = (tokens + kThreads - 1) / kThreads;
  for (int i = t; i < room; i += kThreads) sorted[i] = tokens;
  for (int e = 0; e < kExperts; ++e) counts[t + 1][e] = 0;
  for (int i = t * share; i < tokens && i < (t + 1) * share; ++i) ++counts[t + 1][ids[i]];
  __syncthreads();
  if (t < kExperts) {
    counts[0][t] = 0;
    for (int i = 1; i <= kThreads; ++i) counts[i][t] += counts[i - 1][t];
  }
  __syncthreads();
  if (t == 0) {
    starts[0] = 0;
    for (int e = 0; e < kExperts; ++e) {
      int count = counts[kThreads][e];
      if (kFault == 1 && count == tokens - 1) count -= block;
      starts[e + 1] = starts[e] + (count + block - 1) / block * block;
    }
    *total = starts[kExperts];
  }
  __syncthreads();
  if (t < kExperts) {
    for (int i = starts[t]; i < starts[t + 1]; i += block) experts[i / block] = t;
  }
  for (int i = starts[kExperts] / block + t; i < room / block; i += kThreads) experts[i] = -1;
  for (int i = t * share; i < tokens && i < (t + 1) * share; ++i) sorted[starts[ids[i]] + counts[t][ids[i]]++] = i;
}
