// Each function reverses every run of 64 floats in x, of which there are four. A `fault` breaks it.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;

enum Fault { NONE, NO_WAIT, NO_COMMIT, ONE_TOO_FEW, NO_BARRIER_AFTER_WAIT, NO_BARRIER_BEFORE_REUSE, NO_INIT, WRONG_PARITY };

__device__ void double_buffered(float* y, const float* x, Fault fault) {
  __shared__ float tile[2][64];
  int t = threadIdx.x;
  __pipeline_memcpy_async(&tile[0][t], &x[t], 4);
  __pipeline_commit();
  for (int run = 0; run < 4; run++) {
    if (run < 3) __pipeline_memcpy_async(&tile[(run + 1) % 2][t], &x[64 * (run + 1) + t], 4);
    if (fault != NO_COMMIT) __pipeline_commit();
    if (fault == ONE_TOO_FEW) __pipeline_wait_prior(2);
    else if (fault != NO_WAIT) __pipeline_wait_prior(1);
    if (fault != NO_BARRIER_AFTER_WAIT) __syncthreads();
    y[64 * run + t] = tile[run % 2][63 - t];
    if (fault != NO_BARRIER_BEFORE_REUSE) __syncthreads();
  }
}

__device__ void by_group(float* y, const float* x, Fault fault) {
  __shared__ alignas(16) float tile[256];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, x, cuda::aligned_size_t<16>(sizeof(tile)));
  if (fault != NO_WAIT) cg::wait(block);
  else block.sync();
  for (int i = threadIdx.x; i < 256; i += 64) y[i] = tile[i ^ 63];
}

// `memcpy_async` is `cp.async` on sm_80, and a bulk copy on sm_90.
__device__ void by_barrier(float* y, const float* x, Fault fault) {
  __shared__ alignas(16) float tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0 && fault != NO_INIT) init(&barrier, fault == ONE_TOO_FEW ? 65 : 64);
  block.sync();
  for (int run = 0; run < 4; run++) {
    cuda::memcpy_async(block, tile, x + 64 * run, cuda::aligned_size_t<16>(sizeof(tile)), barrier);
    if (fault != NO_WAIT) barrier.arrive_and_wait();
    else block.sync();
    y[64 * run + threadIdx.x] = tile[63 - threadIdx.x];
    barrier.arrive_and_wait();
  }
}

__device__ void wait_for(unsigned barrier, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               ::"r"(barrier), "r"(parity) : "memory");
}

__device__ void arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// The second warp feeds the first.
__device__ void producer_and_consumer(float* y, const float* x, Fault fault) {
  __shared__ float tile[64];
  __shared__ unsigned long long barriers[2];
  unsigned full = __cvta_generic_to_shared(barriers), empty = full + 8;
  if (threadIdx.x < 2) asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"(full + 8 * threadIdx.x) : "memory");
  __syncthreads();
  for (int run = 0; run < 4; run++) {
    if (threadIdx.x >= 32) {
      if (fault != NO_BARRIER_BEFORE_REUSE && run > 0) wait_for(empty, (run - 1) % 2);
      for (int i = threadIdx.x - 32; i < 64; i += 32) tile[i] = x[64 * run + i];
      arrive(full);
    } else {
      wait_for(full, (run + (fault == WRONG_PARITY)) % 2);
      for (int i = threadIdx.x; i < 64; i += 32) y[64 * run + i] = tile[63 - i];
      arrive(empty);
    }
  }
}

__device__ void bulk_store(float* y, const float* x, Fault fault) {
  __shared__ alignas(16) float tile[64];
  for (int run = 0; run < 4; run++) {
    tile[threadIdx.x] = x[64 * run + 63 - threadIdx.x];
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;"
                   ::"l"(y + 64 * run), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
      if (fault != NO_WAIT) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
  }
}

__device__ void across_warps(float* y, const float* x, Fault fault) {
  __shared__ float tile[256];
  auto pair = cg::tiled_partition<64>(cg::this_thread_block());
  for (int i = threadIdx.x; i < 256; i += 64) tile[i] = x[i];
  if (fault != NO_WAIT) pair.sync();
  for (int i = threadIdx.x; i < 256; i += 64) y[i] = tile[i ^ 63];
}

__device__ float staged[256];

// For a grid of four blocks.
__device__ void across_grid(float* y, const float* x, Fault fault) {
  auto grid = cg::this_grid();
  int i = grid.thread_rank();
  staged[i] = x[i];
  if (fault != NO_WAIT) grid.sync();
  y[i ^ 192] = staged[i ^ 255];
}

// One kernel for all, since the headers are slow to compile.
enum Way { DOUBLE_BUFFERED, BY_GROUP, BY_BARRIER, PRODUCER_AND_CONSUMER, BULK_STORE, ACROSS_WARPS, ACROSS_GRID };

__global__ void reverse(float* y, const float* x, Way way, Fault fault) {
  if (way == DOUBLE_BUFFERED) double_buffered(y, x, fault);
  if (way == BY_GROUP) by_group(y, x, fault);
  if (way == BY_BARRIER) by_barrier(y, x, fault);
#if __CUDA_ARCH__ >= 900
  if (way == PRODUCER_AND_CONSUMER) producer_and_consumer(y, x, fault);
  if (way == BULK_STORE) bulk_store(y, x, fault);
#endif
  if (way == ACROSS_WARPS) across_warps(y, x, fault);
  if (way == ACROSS_GRID) across_grid(y, x, fault);
}
