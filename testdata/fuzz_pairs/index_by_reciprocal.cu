// An index divided by way of a rounded reciprocal, which falls short at multiples of 41.
// finding: wrong_value
// args: row: out s32[256]; index: in u8[256]
// kernel: 1 x 256
// reference: 1 x 256

template <bool BUG> __global__ void kernel(int *row, const unsigned char *index) {
  row[threadIdx.x] = (index[threadIdx.x] + (BUG ? 0.0f : 0.5f)) * (1.0f / 41);  // here
}

__global__ void reference(int *row, const unsigned char *index) { row[threadIdx.x] = index[threadIdx.x] / 41; }
