// cuBLAS, on numbers whose products are exact. Matrices are in column-major order.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <cmath>

#include "check.h"

cublasHandle_t handle;
const float one = 1, two = 2, zero = 0;
// [1 3 5; 2 4 6] and [1 0; 0 1; 1 1], whose product is [6 8; 8 10].
const Floats A = {1, 2, 3, 4, 5, 6}, B = {1, 0, 1, 0, 1, 1};

void products() {
  float *a = on_device(A), *b = on_device(B), *c;
  OK(cudaMalloc(&c, 36));
  OK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 2, b, 3, &zero, c, 2));
  EXPECT(on_host(c, 4) == Floats({6, 8, 8, 10}));
  OK(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_T, 2, 2, 3, &two, b, 3, a, 2, &one, c, 2));
  EXPECT(on_host(c, 4) == Floats({18, 24, 24, 30}));
  OK(cublasSgemv(handle, CUBLAS_OP_T, 2, 3, &one, a, 2, b, 2, &zero, c, 1));
  EXPECT(on_host(c, 3) == Floats({3, 7, 11}));
  OK(cublasSgeam(handle, CUBLAS_OP_T, CUBLAS_OP_N, 3, 2, &one, a, 2, &two, b, 3, c, 3));
  EXPECT(on_host(c, 6) == Floats({3, 3, 7, 2, 6, 8}));
  EXPECT(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 1, b, 3, &zero, c, 2) == CUBLAS_STATUS_INVALID_VALUE);
}

void batches() {
  half* a = on_device(std::vector<half>(A.begin(), A.end()));
  float *c = on_device(Floats(3)), *b = on_device(A);
  OK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 2, &one, a, CUDA_R_16F, 2, 2, a, CUDA_R_16F, 2, 0,
                                &zero, c, CUDA_R_32F, 1, 1, 3, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT(on_host(c, 3) == Floats({5, 11, 17}));
  float **from = on_device<float*>({b + 4, b}), **to = on_device<float*>({c, c + 2});
  OK(cublasSgemmBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 2, &one, from, 2, from, 2, &zero, to, 1, 2));
  EXPECT(on_host(c, 3) == Floats({61, 11, 5}));
}

void vectors() {
  float *x = on_device(A), *y = on_device(B), sum, back[3];
  OK(cublasSaxpy(handle, 3, &two, x, 2, y, 1));
  OK(cublasGetVector(3, 4, y, 1, back, 1));
  EXPECT(Floats(back, back + 3) == Floats({3, 6, 11}));
  OK(cublasSnrm2(handle, 2, x + 2, 1, &sum));
  EXPECT(sum == 5);
  OK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasSdot(handle, 2, x, 1, x + 2, 1, y));
  OK(cublasSscal(handle, 2, y, x, 1));
  EXPECT(on_host(x, 3) == Floats({11, 22, 3}));
}

void epilogues() {
  cublasLtHandle_t light;
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t left, right, result;
  float *a = on_device(A), *b = on_device(B), *d = on_device(Floats(4)), *bias = on_device<float>({-7, -9});
  OK(cublasLtCreate(&light));
  OK(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  OK(cublasLtMatrixLayoutCreate(&left, CUDA_R_32F, 2, 3, 2));
  OK(cublasLtMatrixLayoutCreate(&right, CUDA_R_32F, 3, 2, 3));
  OK(cublasLtMatrixLayoutCreate(&result, CUDA_R_32F, 2, 2, 2));
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
  auto with = [&](cublasLtEpilogue_t epilogue) {
    OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
    OK(cublasLtMatmul(light, product, &one, a, left, b, right, &zero, d, result, d, result, nullptr, nullptr, 0, 0));
    return on_host(d, 4);
  };
  EXPECT(with(CUBLASLT_EPILOGUE_RELU_BIAS) == Floats({0, 0, 1, 1}));
  EXPECT(fabs(with(CUBLASLT_EPILOGUE_GELU_BIAS)[0] + 0.158808) < 1e-5);
  float* before = on_device(Floats(4));
  int64_t leading = 2;
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &before, sizeof before));
  OK(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, &leading, sizeof leading));
  with(CUBLASLT_EPILOGUE_GELU_AUX_BIAS);
  EXPECT(on_host(before, 4) == Floats({-1, -1, 1, 1}));
  // The slope of GELU at 1 is 1.082964.
  EXPECT(fabs(with(CUBLASLT_EPILOGUE_DGELU)[3] - 10.82964) < 1e-4);
  with(CUBLASLT_EPILOGUE_BGRADA);
  EXPECT(on_host(bias, 2) == Floats({9, 12}));
}

int main() {
  cublasCreate(&handle);
  RUN(products), RUN(batches), RUN(vectors), RUN(epilogues);
}
