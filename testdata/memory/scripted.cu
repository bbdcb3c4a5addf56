enum Action { kLoad, kStore, kSyncBlock, kSyncWarp, kSyncHalves };

// At each step, every thread with a cell does the step's action. Each store has a value of its own.
extern "C" __global__ void scripted(unsigned *seen, unsigned *global, const int *actions, const int *cells, int steps,
                                    int in_shared) {
  __shared__ unsigned shared[8];
  if (threadIdx.x < 8) shared[threadIdx.x] = 0;
  __syncthreads();
  unsigned *memory = in_shared ? shared : global;
  const int threads = gridDim.x * blockDim.x, thread = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned digest = 0;
  for (int step = 0; step < steps; ++step) {
    const int action = actions[step], cell = cells[step * threads + thread];
    if (action == kLoad && cell >= 0) digest = digest * 31 + memory[cell];
    if (action == kStore && cell >= 0) memory[cell] = 1 + step * threads + thread;
    if (action == kSyncBlock) __syncthreads();
    if (action == kSyncWarp) __syncwarp();
    if (action == kSyncHalves) __syncwarp(threadIdx.x & 16 ? 0xffff0000u : 0xffffu);
  }
  seen[thread] = digest;
}
