#pragma once

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

// Every lane gets the sum of all 32.
__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

// Every thread gets the sum of the whole block, whose size must be a multiple of 32.
__device__ __forceinline__ float block_sum(float value) {
  __shared__ float of_warp[kWarp];
  const int lane = threadIdx.x % kWarp;
  value = warp_sum(value);
  __syncthreads();  // An earlier call may still be reading of_warp.
  if (lane == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / kWarp ? of_warp[lane] : 0.f);
}
