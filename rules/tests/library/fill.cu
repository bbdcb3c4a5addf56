#include "factor.h"

__global__ void fill(int* cells) { cells[threadIdx.x] = OFFSET; }

void launch_fill(int* cells, int threads) { fill<<<1, threads>>>(cells); }
