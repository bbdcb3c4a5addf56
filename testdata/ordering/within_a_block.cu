// Ways for 64 threads to reverse each run of 32 floats in x, of which there are eight. A `fault` breaks the idiom.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>

enum Idiom { STAGES, SPLIT_BARRIER, COPY_BARRIER, COPY_ARRIVE, NAMED_BARRIERS, SHUFFLE, SYNCWARP, BULK_LOAD, BULK_STORE, PIPELINE };
enum Fault { NONE, NO_WAIT, SHORT_WAIT, NO_BARRIER, EARLY_REFILL, EARLY_ARRIVE, PLAIN_ARRIVE, NO_SYNCWARP, NO_PROXY_FENCE, EARLY_PROXY_FENCE, ODD_COUNT, LARGE_COUNT, UNEQUAL_COUNTS, MASK_WITHOUT_CALLER, MASK_WITHOUT_SOURCE, UNEQUAL_MASKS, ACTIVE_MASK, EARLY_EXIT };

using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

__shared__ alignas(16) float tiles[3][64];
__shared__ unsigned long long mbarriers[4];

__device__ unsigned address(const void* p) { return __cvta_generic_to_shared(p); }

__device__ void init(int m, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address(mbarriers + m)), "r"(count) : "memory");
}

__device__ void arrive(int m) {
  asm volatile("{ .reg .b64 s; mbarrier.arrive.shared.b64 s, [%0]; }" ::"r"(address(mbarriers + m)) : "memory");
}

__device__ void wait(int m, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               ::"r"(address(mbarriers + m)), "r"(parity) : "memory");
}

// Three stages and one barrier a round, which both publishes a stage and frees the one before.
__device__ void stages(float* y, const float* x, int t, Fault fault) {
  auto fill = [&](int round) {
    if (round < 4) __pipeline_memcpy_async(&tiles[round % 3][t], x + 64 * round + t, 4);
    __pipeline_commit();
  };
  fill(0), fill(1);
  for (int round = 0; round < 4; round++) {
    if (fault == EARLY_REFILL) fill(round + 2);
    if (fault == SHORT_WAIT || fault == EARLY_REFILL) __pipeline_wait_prior(2);
    else if (fault != NO_WAIT) __pipeline_wait_prior(1);
    if (fault != NO_BARRIER) __syncthreads();
    if (fault != EARLY_REFILL) fill(round + 2);
    y[64 * round + t] = tiles[round % 3][t ^ 31];
  }
}

__device__ void by_barrier(float* y, const float* x, int t, bool is_async, Fault fault) {
  __shared__ Barrier barrier;
  if (t == 0) init(&barrier, 64);
  if (fault != NO_BARRIER) __syncthreads();
  for (int round = 0; round < 4; round++) {
    const float* from = x + 64 * round + t;
    if (is_async) cuda::memcpy_async(&tiles[0][t], from, cuda::aligned_size_t<4>(4), barrier);
    else if (fault != EARLY_ARRIVE) tiles[0][t] = *from;
    auto token = barrier.arrive();
    if (fault == EARLY_ARRIVE) tiles[0][t] = *from;
    if (fault == NO_WAIT) y[64 * round + t] = tiles[0][t ^ 31];
    barrier.wait(cuda::std::move(token));
    if (fault != NO_WAIT) y[64 * round + t] = tiles[0][t ^ 31];
    if (fault != EARLY_REFILL) barrier.arrive_and_wait();
  }
}

__device__ void copy_arrive(float* y, const float* x, int t, Fault fault) {
  if (t == 0) init(0, 64);
  __syncthreads();
  for (int round = 0; round < 4; round++) {
    __pipeline_memcpy_async(&tiles[0][t], x + 64 * round + t, 4);
    if (fault == PLAIN_ARRIVE) arrive(0);
    else asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address(mbarriers)) : "memory");
    wait(0, round % 2);
    y[64 * round + t] = tiles[0][t ^ 31];
    __syncthreads();
  }
}

// The second warp feeds the first. Barrier 1 says that the tile is full, and barrier 2 that it is free.
__device__ void named_barriers(float* y, const float* x, int t, Fault fault) {
  int count = fault == ODD_COUNT ? 48 : fault == LARGE_COUNT || (fault == UNEQUAL_COUNTS && t >= 32) ? 96 : 64;
  auto signal = [=](int id) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(count) : "memory"); };
  auto await = [=](int id) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(count) : "memory"); };
  for (int run = 0; run < 8; run++) {
    if (t >= 32) {
      if (fault == EARLY_ARRIVE) signal(1);
      tiles[0][t - 32] = x[32 * run + t - 32];
      if (fault != EARLY_ARRIVE) signal(1);
      await(2);
    } else {
      await(1);
      if (fault == EARLY_REFILL) signal(2);
      y[32 * run + t] = tiles[0][t ^ 31];
      if (fault != EARLY_REFILL) signal(2);
    }
  }
}

// Lanes need not have met again after a branch, so `__activemask` may name only some of them.
__device__ unsigned after_a_branch(int t, Fault fault) {
  if (t % 2) __nanosleep(1);
  if (fault == MASK_WITHOUT_CALLER) return 0x7fffffff;
  if (fault == MASK_WITHOUT_SOURCE) return t % 32 < 16 ? 0xffff : 0xffff0000;
  if (fault == UNEQUAL_MASKS) return t % 32 == 0 ? 0x80000001 : ~0u;
  return fault == ACTIVE_MASK ? __activemask() : ~0u;
}

__device__ void shuffle(float* y, const float* x, int t, Fault fault) {
  for (int i = t; i < 256; i += 64) y[i] = __shfl_xor_sync(after_a_branch(t, fault), x[i], 31);
}

__device__ void syncwarp(float* y, const float* x, int t, Fault fault) {
  for (int i = t; i < 256; i += 64) {
    tiles[0][t] = x[i];
    if (fault == NO_SYNCWARP) tiles[1][t] = __any_sync(~0u, x[i] > 0);
    else __syncwarp(after_a_branch(t, fault));
    y[i] = tiles[0][t ^ 31];
    __syncwarp();
  }
}

#if __CUDA_ARCH__ >= 900
__device__ bool is_elected() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

__device__ void proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// One lane of the second warp fills two stages, and one lane of the first frees them. Mbarriers 0 and 1 mean full.
__device__ void bulk_load(float* y, const float* x, int t, Fault fault) {
  if (t < 4) init(t, 1);
  __syncthreads();
  bool is_leader = is_elected();
  for (int run = 0; run < 8; run++) {
    int stage = run % 2, parity = run / 2 % 2;
    if (t < 32) {
      if (fault == NO_WAIT) y[32 * run + t] = tiles[stage][t ^ 31];
      wait(stage, parity);
      __syncwarp();
      if (is_leader && fault == EARLY_REFILL) arrive(2 + stage);
      if (fault != NO_WAIT) y[32 * run + t] = tiles[stage][t ^ 31];
      if (fault != NO_SYNCWARP) __syncwarp();
      if (is_leader && fault != EARLY_REFILL) arrive(2 + stage);
    } else if (is_leader) {
      wait(2 + stage, parity ^ 1);
      unsigned full = address(mbarriers + stage), bytes = fault == LARGE_COUNT ? 144 : 128;
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(full), "r"(bytes) : "memory");
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];"
                   ::"r"(address(tiles[stage])), "l"(x + 32 * run), "r"(full) : "memory");
    }
  }
}

__device__ void bulk_store(float* y, const float* x, int t, Fault fault) {
  for (int round = 0; round < 4; round++) {
    if (fault == EARLY_PROXY_FENCE) proxy_fence();
    tiles[0][t ^ 31] = x[64 * round + t];
    if (fault != NO_PROXY_FENCE && fault != EARLY_PROXY_FENCE) proxy_fence();
    if (fault != NO_BARRIER) __syncthreads();
    if (t == 0) {
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;"
                   ::"l"(y + 64 * round), "r"(address(tiles)) : "memory");
      asm volatile("cp.async.bulk.commit_group;" ::: "memory");
      if (fault == EARLY_EXIT && round == 3) return;
      if (fault != NO_WAIT) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
  }
  if (t == 0) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}
#endif

__device__ void pipeline(float* y, const float* x, int t, Fault fault) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> state;
  auto block = cooperative_groups::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  for (int round = 0; round < 4; round++) {
    pipe.producer_acquire();
    cuda::memcpy_async(block, tiles[0], x + 64 * round, 256, pipe);
    pipe.producer_commit();
    if (fault == NO_WAIT) y[64 * round + t] = tiles[0][t ^ 31];
    pipe.consumer_wait();
    if (fault != NO_WAIT) y[64 * round + t] = tiles[0][t ^ 31];
    pipe.consumer_release();
  }
}

__global__ void run(float* y, const float* x, int idiom, int broken_by) {
  Fault fault = Fault(broken_by);
  int t = threadIdx.x;
  if (idiom == STAGES) stages(y, x, t, fault);
  if (idiom == SPLIT_BARRIER || idiom == COPY_BARRIER) by_barrier(y, x, t, idiom == COPY_BARRIER, fault);
  if (idiom == COPY_ARRIVE) copy_arrive(y, x, t, fault);
  if (idiom == NAMED_BARRIERS) named_barriers(y, x, t, fault);
  if (idiom == PIPELINE) pipeline(y, x, t, fault);
  if (idiom == SHUFFLE) shuffle(y, x, t, fault);
  if (idiom == SYNCWARP) syncwarp(y, x, t, fault);
#if __CUDA_ARCH__ >= 900
  if (idiom == BULK_LOAD) bulk_load(y, x, t, fault);
  if (idiom == BULK_STORE) bulk_store(y, x, t, fault);
#endif
}
