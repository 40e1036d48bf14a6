// cuBLASLt's functions, loaded at run time.
#ifndef PORTAFILTER_CORE_CUDA_CUBLAS_LT_LIBRARY_H_
#define PORTAFILTER_CORE_CUDA_CUBLAS_LT_LIBRARY_H_

#include <cublasLt.h>

#include "core/status.h"

#define PF_FOR_EACH_CUBLAS_LT_FUNCTION(F) \
  F(cublasLtCreate)                       \
  F(cublasLtGetStatusString)              \
  F(cublasLtGetVersion)                   \
  F(cublasLtMatmul)                       \
  F(cublasLtMatmulAlgoGetHeuristic)       \
  F(cublasLtMatmulDescCreate)             \
  F(cublasLtMatmulDescDestroy)            \
  F(cublasLtMatmulDescSetAttribute)       \
  F(cublasLtMatmulPreferenceCreate)       \
  F(cublasLtMatmulPreferenceDestroy)      \
  F(cublasLtMatmulPreferenceSetAttribute) \
  F(cublasLtMatrixLayoutCreate)           \
  F(cublasLtMatrixLayoutDestroy)          \
  F(cublasLtMatrixLayoutSetAttribute)

namespace portafilter {

struct CublasLtLibrary {
// NOLINTNEXTLINE(bugprone-macro-parentheses): declares a member.
#define PF_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
  PF_FOR_EACH_CUBLAS_LT_FUNCTION(PF_DECLARE_FUNCTION)
#undef PF_DECLARE_FUNCTION
};

// Loads cuBLASLt once: the host's copy, else the one beside cuDNN or under
// $CUDA_HOME, else the loader's. Needs no GPU.
const Status& LoadCublasLt();

// Only after LoadCublasLt has succeeded.
const CublasLtLibrary& CublasLt();

// "Not supported" becomes Unsupported.
Status CublasLtStatus(cublasStatus_t status, const char* call);

// The handle for the current device. Loads the library if need be.
StatusOr<cublasLtHandle_t> CurrentCublasLtHandle();

}  // namespace portafilter

// PF_CUBLAS_LT(cublasLtCreate, &handle) calls the function and yields a Status.
#define PF_CUBLAS_LT(function, ...) \
  ::portafilter::CublasLtStatus(    \
      ::portafilter::CublasLt().function(__VA_ARGS__), #function)

#endif  // PORTAFILTER_CORE_CUDA_CUBLAS_LT_LIBRARY_H_
