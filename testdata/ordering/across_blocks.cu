// Ways for three blocks of 32 threads to work together. x has a row for each block. A `fault` breaks the idiom.
#include <cooperative_groups.h>
#include <cuda/atomic>

enum Idiom { CAS_LOCK, REF_LOCK, TICKET_LOCK, WORK_QUEUE, LAST_BLOCK, SPLIT_K, LOOK_BACK, GRID_SYNC, BLOCK_ATOMICS, READ_BACK, WHOEVER_SEES_ALL, COUNTER_BARRIER, PAIR };
enum Fault { NONE, NO_ACQUIRE, NO_RELEASE, BLOCK_SCOPE, NO_WAIT, NO_BARRIER, NOT_ATOMIC, ONE_CELL, NON_COHERENT, WEAK_FENCE, EXACT_COUNT, EARLY_RESET, WAITS_WHILE_HELD };

using DeviceRef = cuda::atomic_ref<int, cuda::thread_scope_device>;

__device__ void fence(Fault fault, Fault dropped_by) {
  if (fault == BLOCK_SCOPE) __threadfence_block();
  else if (fault != dropped_by) __threadfence();
}

__device__ int acquire(int* flag, Fault fault) {
  if (fault == NO_ACQUIRE) return DeviceRef(*flag).load(cuda::memory_order_relaxed);
  return DeviceRef(*flag).load(cuda::memory_order_acquire);
}

__device__ void release(int* flag, int value, Fault fault) {
  if (fault == NO_RELEASE) DeviceRef(*flag).store(value, cuda::memory_order_relaxed);
  else DeviceRef(*flag).store(value, cuda::memory_order_release);
}

// Store buffering: with a sequential fence, at least one block sees every flag.
__device__ void whoever_sees_all(float* y, float v, float* parts, int* flags, Fault fault) {
  parts[blockIdx.x] = v;
  release(flags + blockIdx.x, 1, fault);
  if (fault == WEAK_FENCE) cuda::atomic_thread_fence(cuda::memory_order_acq_rel, cuda::thread_scope_device);
  else __threadfence();
  if (acquire(flags, fault) && acquire(flags + 1, fault) && acquire(flags + 2, fault)) *y = parts[0] + parts[1] + parts[2];
}

__device__ void counter_barrier(float* y, float v, int* count, Fault fault) {
  for (int goal = 3; goal <= 6; goal += 3) {
    DeviceRef(*count).fetch_add(1, cuda::memory_order_release);
    if (fault == EXACT_COUNT) while (acquire(count, fault) != goal) {}
    else while (acquire(count, fault) < goal) {}
  }
  if (fault == EARLY_RESET && blockIdx.x == 0) release(count, 0, fault);
  atomicAdd(y, v);
}

// A flag and its value travel in one vector, as in CUB's look-back.
__device__ void pair(float* y, float v, float* parts) {
  float ready = 1, before = 0;
  float* own = parts + 2 * blockIdx.x;
  if (blockIdx.x) do {
    asm volatile("ld.relaxed.gpu.v2.f32 {%0, %1}, [%2];" : "=f"(ready), "=f"(before) : "l"(own - 2) : "memory");
  } while (ready == 0);
  y[blockIdx.x] = before + v;
  asm volatile("st.relaxed.gpu.v2.f32 [%0], {%1, %2};" ::"l"(own), "f"(1.f), "f"(before + v) : "memory");
}

__device__ void cas_lock(float* y, float v, int* lock, Fault fault) {
  while (atomicCAS(lock, 0, 1)) {}
  fence(fault, NO_ACQUIRE);
  if (fault == WAITS_WHILE_HELD && blockIdx.x == 2) while (!acquire(lock + 1, fault)) {}
  *y += v;
  fence(fault, NO_RELEASE);
  atomicExch(lock, 0);
  if (fault == WAITS_WHILE_HELD && blockIdx.x == 0) release(lock + 1, 1, fault);
}

template <cuda::thread_scope Scope>
__device__ void ref_lock(float* y, float v, int* lock, Fault fault) {
  cuda::atomic_ref<int, Scope> held(*lock);
  while (held.exchange(1, fault == NO_ACQUIRE ? cuda::memory_order_relaxed : cuda::memory_order_acquire)) {}
  *y += v;
  held.store(0, fault == NO_RELEASE ? cuda::memory_order_relaxed : cuda::memory_order_release);
}

__device__ void ticket_lock(float* y, float v, int* flags, Fault fault) {
  int ticket = atomicAdd(flags, 1);
  while (acquire(flags + 1, fault) != ticket && fault != NO_WAIT) {}
  *y += v;
  release(flags + 1, ticket + 1, fault);
}

// Which block gets which row varies, and the result does not.
__device__ void work_queue(float* y, const float* x, int* next, Fault fault) {
  __shared__ int row;
  if (threadIdx.x == 0) row = fault == NOT_ATOMIC ? (*next)++ : atomicAdd(next, 1);
  if (fault != NO_BARRIER) __syncthreads();
  int i = 32 * (row & 3) + threadIdx.x;
  if (i < 96) y[i] = 2 * x[i];
}

// As in the CUDA guide: the last block has no fence, and reads through a volatile pointer.
__device__ void last_block(float* y, float v, volatile float* parts, int* count, Fault fault) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = v;
    fence(fault, NO_RELEASE);
    is_last = atomicInc((unsigned*)count, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  v = threadIdx.x < gridDim.x ? parts[threadIdx.x] : 0.f;
  for (int step = 2; step; step /= 2) v += __shfl_down_sync(~0u, v, step);
  if (threadIdx.x == 0) *y = v, *count = 0;
}

// The blocks add to the output in turn, and one thread of each works the semaphore.
__device__ void split_k(float* y, float v, int* semaphore, Fault fault) {
  if (threadIdx.x == 0)
    while (acquire(semaphore, fault) != blockIdx.x && fault != NO_WAIT) {}
  __syncthreads();
  y[threadIdx.x] = blockIdx.x ? y[threadIdx.x] + v : v;
  if (fault != NO_BARRIER) __syncthreads();
  if (threadIdx.x == 0) release(semaphore, blockIdx.x + 1, fault);
}

// A scan. A block's status is 1 once its own sum is out, and 2 once the sum of all up to it is.
__device__ void look_back(float* y, float v, float* own, int* status, Fault fault) {
  own[blockIdx.x] = v;
  if (blockIdx.x) release(status + blockIdx.x, 1, fault);
  for (int other = blockIdx.x - 1, seen = 0; other >= 0 && seen != 2; other--) {
    while (!(seen = acquire(status + other, fault))) {}
    v += seen == 2 ? y[other] : own[other];
  }
  y[blockIdx.x] = v;
  release(status + blockIdx.x, 2, fault);
}

__device__ void grid_sync(float* y, float v, float* parts, Fault fault) {
  auto grid = cooperative_groups::this_grid();
  int i = grid.thread_rank();
  parts[i] = v;
  grid.sync();
  v = parts[95 - i];
  if (fault == NO_BARRIER) __syncthreads();
  else grid.sync();
  parts[i] = 2 * v;
  grid.sync();
  y[i] = parts[95 - i];
}

__device__ void read_back(float* y, float v, float* parts, Fault fault) {
  int i = 32 * blockIdx.x + threadIdx.x;
  parts[i] = 2 * v;
  __threadfence();
  __syncthreads();
  if (fault == NON_COHERENT) asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(y[i]) : "l"(parts + i));
  else y[i] = parts[i];
}

__global__ void run(float* y, const float* x, float* parts, int* flags, int idiom, int broken_by) {
  Fault fault = Fault(broken_by);
  float v = __ldg(x + 32 * blockIdx.x + threadIdx.x);
  if (idiom == WORK_QUEUE) work_queue(y, x, flags, fault);
  else if (idiom == LAST_BLOCK) last_block(y, v, parts, flags, fault);
  else if (idiom == SPLIT_K) split_k(y, v, flags, fault);
  else if (idiom == GRID_SYNC) grid_sync(y, v, parts, fault);
  else if (idiom == BLOCK_ATOMICS) atomicAdd_block(y + (fault == ONE_CELL ? 0 : blockIdx.x), v);
  else if (idiom == READ_BACK) read_back(y, v, parts, fault);
  else if (threadIdx.x) return;
  else if (idiom == CAS_LOCK) cas_lock(y, v, flags, fault);
  else if (idiom == REF_LOCK && fault == BLOCK_SCOPE) ref_lock<cuda::thread_scope_block>(y, v, flags, fault);
  else if (idiom == REF_LOCK) ref_lock<cuda::thread_scope_device>(y, v, flags, fault);
  else if (idiom == TICKET_LOCK) ticket_lock(y, v, flags, fault);
  else if (idiom == WHOEVER_SEES_ALL) whoever_sees_all(y, v, parts, flags, fault);
  else if (idiom == COUNTER_BARRIER) counter_barrier(y, v, flags, fault);
  else if (idiom == PAIR) pair(y, v, parts);
  else if (idiom == LOOK_BACK) look_back(y, v, parts, flags, fault);
}

template <bool TRAPS>
__global__ void impatient(float* y, const float* x, int* lock) {
  for (int tries = 0; atomicCAS(lock, 0, 1); tries++) {
    if (tries == 1000 && TRAPS) __trap();
    if (tries == 1000) break;
  }
  __threadfence();
  *y += x[32 * blockIdx.x];
  __threadfence();
  atomicExch(lock, 0);
}
