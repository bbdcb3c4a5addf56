// c = a b' for a [128, 16] and b [16, 16] in f16, in Blackwell's tensor memory. `fault` breaks it.
#include <cuda.h>
#include <cstdint>

enum Fault { NONE, NO_COMMIT_WAIT, NO_STORE_WAIT, NO_COPY_WAIT, NO_ZEROS, EARLY_FREE, NO_FREE, TOO_WIDE, NO_BARRIER };

__device__ uint32_t address_of(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void wait_for(uint64_t* barrier) {
  asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], 0; @!over bra again; }" ::"r"(
                   address_of(barrier))
               : "memory");
}

__device__ void copy(void* tile, const CUtensorMap* map, uint64_t* barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];" ::"r"(
                   address_of(tile)),
               "l"(map), "r"(address_of(barrier))
               : "memory");
}

// Rows of 32 bytes, swizzled, in groups of eight that lie 256 bytes apart.
__device__ uint64_t descriptor_of(const void* tile) {
  return (address_of(tile) & 0x3FFFF) >> 4 | 16ull << 32 | 1ull << 46 | 6ull << 61;
}

extern "C" __global__ void product(float* c, const __grid_constant__ CUtensorMap a, const CUtensorMap* b, int fault) {
  __shared__ alignas(1024) uint16_t left[128 * 16], right[16 * 16];
  __shared__ uint64_t copied, multiplied;
  __shared__ uint32_t start;
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address_of(&copied)));
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address_of(&multiplied)));
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 4608;" ::"r"(address_of(&copied)));
    copy(left, &a, &copied);
    copy(right, b, &copied);
  }
  __syncwarp();
  if (threadIdx.x < 32)
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(address_of(&start)) : "memory");
  __syncthreads();
  uint32_t sums = start, own = sums + (threadIdx.x / 32 * 32 << 16);
  for (int column = 0; column < 16 && fault != NO_ZEROS; column++)
    asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(own + column), "r"(0));
  if (fault != NO_STORE_WAIT) asm volatile("tcgen05.wait::st.sync.aligned;");
  if (fault != NO_BARRIER) __syncthreads();
  if (threadIdx.x == 0) {
    if (fault != NO_COPY_WAIT) wait_for(&copied);
    uint32_t form = 1 << 4 | (fault == TOO_WIDE ? 40 : 16) / 8 << 17 | 128 / 16 << 24;
    asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, 1;" ::"r"(sums + 8 * (fault == TOO_WIDE) * 3),
                 "l"(descriptor_of(left)), "l"(descriptor_of(fault == TOO_WIDE ? left : right)), "r"(form));
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(address_of(&multiplied)));
  }
  __syncthreads();
  if (fault != NO_COMMIT_WAIT) wait_for(&multiplied);
  for (int column = 0; column < 16; column++) {
    float sum;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(sum) : "r"(own + column));
    asm volatile("tcgen05.wait::ld.sync.aligned;");
    c[threadIdx.x * 16 + column] = sum;
  }
  if (fault != EARLY_FREE) __syncthreads();
  if (threadIdx.x < 32 && fault != NO_FREE) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(sums));
}
