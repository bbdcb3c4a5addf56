__global__ void fill(float* x, float value) { x[blockIdx.x * blockDim.x + threadIdx.x] = value; }

void launch_fill(float* x, int blocks, int threads, float value, cudaStream_t stream) {
  fill<<<blocks, threads, 0, stream>>>(x, value);
}
