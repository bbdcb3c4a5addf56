__device__ int offset;
extern "C" __global__ void scale(char factor, int* x) { x[threadIdx.x] = x[threadIdx.x] * factor + offset; }
