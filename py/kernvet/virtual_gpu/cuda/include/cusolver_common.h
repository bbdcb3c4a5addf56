// The types that PyTorch's headers mention. For cuSOLVER's functions, install the package nvidia-cusolver.
#pragma once
typedef enum { CUSOLVER_STATUS_SUCCESS = 0 } cusolverStatus_t;
