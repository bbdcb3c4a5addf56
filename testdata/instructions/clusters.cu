// Each kernel gives y[block] = x[block ^ 1], in clusters of two blocks of 32 threads. `fault` breaks it.
#include <cuda.h>
#include <cstdint>

enum Fault { NONE, BLOCK_BARRIER, RELAXED, NOT_STARTED, EARLY_EXIT, NO_WAIT, NO_ARRIVAL, WRONG_BYTES, WRONG_MASK, NO_INIT_FENCE };

__device__ uint32_t address_of(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ uint32_t rank() {
  uint32_t found;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(found));
  return found;
}

__device__ uint32_t in_neighbour(const void* pointer) {
  uint32_t mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address_of(pointer)), "r"(rank() ^ 1));
  return mapped;
}

__device__ void meet() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
__device__ void meet_relaxed() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

__device__ void expect_bytes(uint64_t* barrier, int bytes, int fault) {
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address_of(barrier)));
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address_of(barrier)), "r"(bytes));
    if (fault != NO_INIT_FENCE) asm volatile("fence.mbarrier_init.release.cluster;");
  }
  meet_relaxed();
}

__device__ void wait_for(uint64_t* barrier) {
  asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], 0; @!over bra again; }" ::"r"(
                   address_of(barrier))
               : "memory");
}

__device__ int own_row() { return blockIdx.y * gridDim.x + blockIdx.x; }

extern "C" __global__ void pull(float* y, const float* x, int fault) {
  __shared__ float row[32];
  row[threadIdx.x] = x[own_row() * 32 + threadIdx.x];
  if (fault == BLOCK_BARRIER) meet(), row[threadIdx.x] += 1, __syncthreads();
  else if (fault == RELAXED) meet_relaxed();
  else if (fault == NO_ARRIVAL) asm volatile("barrier.cluster.wait;");
  else meet();
  float value;
  asm volatile("ld.shared::cluster.f32 %0, [%1];" : "=f"(value) : "r"(in_neighbour(row + threadIdx.x)) : "memory");
  y[own_row() * 32 + threadIdx.x] = value;
  if (fault != EARLY_EXIT) meet();
}

extern "C" __global__ void push(float* y, const float* x, int fault) {
  __shared__ float row[32];
  if (fault != NOT_STARTED) meet_relaxed();
  float value = x[own_row() * 32 + threadIdx.x];
  asm volatile("st.shared::cluster.f32 [%0], %1;" ::"r"(in_neighbour(row + threadIdx.x)), "f"(value) : "memory");
  if (fault == BLOCK_BARRIER) __syncthreads();
  else meet();
  y[own_row() * 32 + threadIdx.x] = row[threadIdx.x];
  if (fault == BLOCK_BARRIER) meet();
}

extern "C" __global__ void push_and_signal(float* y, const float* x, int fault) {
  __shared__ float row[32];
  __shared__ uint64_t barrier;
  expect_bytes(&barrier, fault == WRONG_BYTES ? 132 : 128, fault);
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                   in_neighbour(row + threadIdx.x)),
               "f"(x[own_row() * 32 + threadIdx.x]), "r"(in_neighbour(&barrier))
               : "memory");
  if (fault == NO_WAIT) meet();
  else wait_for(&barrier);
  y[own_row() * 32 + threadIdx.x] = row[threadIdx.x];
}

// Each block sends its own row to both.
extern "C" __global__ void multicast(float* y, const __grid_constant__ CUtensorMap x, int fault) {
  __shared__ alignas(128) float rows[2][32];
  __shared__ uint64_t barrier;
  expect_bytes(&barrier, 256, fault);
  uint16_t blocks = fault == WRONG_MASK ? 7 : 3;
  if (threadIdx.x == 0)
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {0, %2}], [%3], %4;" ::"r"(address_of(rows[rank()])),
        "l"(&x), "r"(own_row()), "r"(address_of(&barrier)), "h"(blocks)
        : "memory");
  if (fault != NO_WAIT) wait_for(&barrier);
  y[own_row() * 32 + threadIdx.x] = rows[rank() ^ 1][threadIdx.x];
}
