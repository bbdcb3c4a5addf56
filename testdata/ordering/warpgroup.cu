// y = a times b transposed, in two steps of 16 that reuse shared memory. A `fault` breaks it.
#include <cuda_fp16.h>

enum Fault { NONE, NO_PROXY_FENCE, NO_BARRIER, NO_WGMMA_FENCE, NO_COMMIT, NO_WAIT, SHORT_WAIT, EARLY_REFILL };

__device__ int core_matrix_offset(int row, int column) { return row / 8 * 128 + column / 8 * 64 + row % 8 * 8 + column % 8; }

__device__ unsigned long long descriptor(const half* tile) { return __cvta_generic_to_shared(tile) >> 4 | 8ull << 16 | 16ull << 32; }

__global__ void run(float* y, const half* a, const half* b, int fault) {
  __shared__ alignas(128) half left[64 * 16], right[8 * 16];
  int t = threadIdx.x;
  float d[4] = {};
#pragma unroll
  for (int k = 0; k < 32; k += 16) {
    for (int row = t / 16; row < 64; row += 8) left[core_matrix_offset(row, t % 16)] = a[32 * row + k + t % 16];
    right[core_matrix_offset(t / 16, t % 16)] = b[t / 16 * 32 + k + t % 16];
    if (fault != NO_PROXY_FENCE) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    if (fault != NO_BARRIER) __syncthreads();
    // One statement, so that the compiler cannot put a move of an accumulator in between.
    asm volatile(
        "{ .reg .pred fences, commits, waits, waits_short;\n"
        "setp.ne.b32 fences, %6, %7; setp.ne.b32 commits, %6, %8;\n"
        "setp.eq.b32 waits_short, %6, %10; setp.ne.and.b32 waits, %6, %9, !waits_short;\n"
        "@fences wgmma.fence.sync.aligned;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;\n"
        "@commits wgmma.commit_group.sync.aligned;\n"
        "@waits_short wgmma.wait_group.sync.aligned 1;\n"
        "@waits wgmma.wait_group.sync.aligned 0; }"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "l"(descriptor(left)), "l"(descriptor(right)), "r"(fault),
          "n"(int(NO_WGMMA_FENCE)), "n"(int(NO_COMMIT)), "n"(int(NO_WAIT)), "n"(int(SHORT_WAIT))
        : "memory");
    if (fault != EARLY_REFILL) __syncthreads();
  }
  float* mine = y + (t / 32 * 16 + t % 32 / 4) * 8 + t % 4 * 2;
  mine[0] = d[0], mine[1] = d[1], mine[64] = d[2], mine[65] = d[3];
}
