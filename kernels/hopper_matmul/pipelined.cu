// c = a b' on Hopper. One warp keeps a ring of tiles filled by TMA, and a warpgroup multiplies them.
#include <cuda.h>
#include <cuda_fp16.h>

#include <cstdint>

constexpr int kRows = 64, kColumns = 16, kDepth = 16, kStages = 2, kConsumers = 128;

struct alignas(256) Stage {
  half a[kRows * kDepth], b[kColumns * kDepth];
};

__device__ uint32_t address_of(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void wait_for(uint64_t* barrier, int phase) {
  asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again; }"
               :
               : "r"(address_of(barrier)), "r"(phase & 1)
               : "memory");
}

__device__ void load(half* tile, const CUtensorMap* map, int row, int inner, uint64_t* barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               :
               : "r"(address_of(tile)), "l"(map), "r"(inner), "r"(row), "r"(address_of(barrier))
               : "memory");
}

// Rows of 32 bytes, swizzled, in groups of eight that lie 256 bytes apart.
__device__ uint64_t descriptor_of(const half* tile) { return (address_of(tile) & 0x3FFFF) >> 4 | 16ull << 32 | 3ull << 62; }

__device__ void multiply(float (&sums)[8], const Stage& stage) {
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;"
      "wgmma.commit_group.sync.aligned;"
      "wgmma.wait_group.sync.aligned 0;"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+f"(sums[4]), "+f"(sums[5]), "+f"(sums[6]), "+f"(sums[7])
      : "l"(descriptor_of(stage.a)), "l"(descriptor_of(stage.b))
      : "memory");
}

extern "C" __global__ void matmul(float* c, const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                                  int m, int n, int k) {
  __shared__ Stage ring[kStages];
  __shared__ uint64_t full[kStages], empty[kStages];
  int top = blockIdx.y * kRows, left = blockIdx.x * kColumns, steps = (k + kDepth - 1) / kDepth;
  if (threadIdx.x < kStages) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address_of(&full[threadIdx.x])));
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address_of(&empty[threadIdx.x])), "n"(kConsumers));
    asm volatile("fence.proxy.async;");
  }
  __syncthreads();

  if (threadIdx.x == kConsumers) {
    for (int step = 0; step < steps; ++step) {
      int at = step % kStages;
      if (step >= kStages) wait_for(&empty[at], step / kStages - 1);
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address_of(&full[at])), "n"(sizeof(Stage)));
      load(ring[at].a, &a, top, step * kDepth, &full[at]);
      load(ring[at].b, &b, left, step * kDepth, &full[at]);
    }
  } else if (threadIdx.x < kConsumers) {
    float sums[8] = {};
    for (int step = 0; step < steps; ++step) {
      int at = step % kStages;
      wait_for(&full[at], step / kStages);
      multiply(sums, ring[at]);
      asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address_of(&empty[at])) : "memory");
    }
    for (int i = 0; i < 8; ++i) {
      int row = top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
      int column = left + threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8;
      if (row < m && column < n) c[row * n + column] = sums[i];
    }
  }
}
