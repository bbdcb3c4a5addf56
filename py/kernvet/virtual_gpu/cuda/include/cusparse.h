// The types that PyTorch's headers mention. For cuSPARSE's functions, install the package nvidia-cusparse.
#pragma once
typedef struct cusparseContext *cusparseHandle_t;
typedef enum { CUSPARSE_STATUS_SUCCESS = 0 } cusparseStatus_t;
