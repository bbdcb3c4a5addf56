// The types that PyTorch's headers mention. For cuSOLVER's functions, install the package nvidia-cusolver.
#pragma once
#include "cusolver_common.h"
typedef struct cusolverDnContext *cusolverDnHandle_t;
