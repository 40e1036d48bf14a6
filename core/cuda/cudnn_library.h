// cuDNN's functions, loaded at run time.
#ifndef PORTAFILTER_CORE_CUDA_CUDNN_LIBRARY_H_
#define PORTAFILTER_CORE_CUDA_CUDNN_LIBRARY_H_

#include <cudnn.h>

#include <string>

#include "core/data_type.h"
#include "core/status.h"

#define PF_FOR_EACH_CUDNN_FUNCTION(F)               \
  F(cudnnBackendCreateDescriptor)                   \
  F(cudnnBackendDestroyDescriptor)                  \
  F(cudnnBackendExecute)                            \
  F(cudnnBackendFinalize)                           \
  F(cudnnBackendGetAttribute)                       \
  F(cudnnBackendSetAttribute)                       \
  F(cudnnConvolutionBackwardData)                   \
  F(cudnnConvolutionBackwardFilter)                 \
  F(cudnnConvolutionForward)                        \
  F(cudnnCreate)                                    \
  F(cudnnCreateConvolutionDescriptor)               \
  F(cudnnCreateFilterDescriptor)                    \
  F(cudnnCreateTensorDescriptor)                    \
  F(cudnnDestroy)                                   \
  F(cudnnDestroyConvolutionDescriptor)              \
  F(cudnnDestroyFilterDescriptor)                   \
  F(cudnnDestroyTensorDescriptor)                   \
  F(cudnnGetConvolutionBackwardDataWorkspaceSize)   \
  F(cudnnGetConvolutionBackwardFilterWorkspaceSize) \
  F(cudnnGetConvolutionForwardWorkspaceSize)        \
  F(cudnnGetErrorString)                            \
  F(cudnnGetLastErrorString)                        \
  F(cudnnSetConvolutionGroupCount)                  \
  F(cudnnSetConvolutionMathType)                    \
  F(cudnnSetConvolutionNdDescriptor)                \
  F(cudnnSetFilterNdDescriptor)                     \
  F(cudnnSetStream)                                 \
  F(cudnnSetTensorNdDescriptor)

namespace portafilter {

struct CudnnLibrary {
// NOLINTNEXTLINE(bugprone-macro-parentheses): declares a member.
#define PF_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
  PF_FOR_EACH_CUDNN_FUNCTION(PF_DECLARE_FUNCTION)
#undef PF_DECLARE_FUNCTION

  size_t version = 0;
  std::string path;
};

// Loads cuDNN once: the host's copy, else the one under $CUDNN_PATH, else the
// loader's. Needs no GPU. An error names what is missing or unsupported.
const Status& LoadCudnn();

// Only after LoadCudnn has succeeded.
const CudnnLibrary& Cudnn();

// OK for a version that Portafilter supports.
Status CheckCudnnVersion(size_t version);

// An error has the call, the status and cuDNN's own reason. The "not supported"
// family of statuses becomes Unsupported.
Status CudnnStatus(cudnnStatus_t status, const char* call);

// For a float type.
cudnnDataType_t ToCudnn(DataType type);

}  // namespace portafilter

// PF_CUDNN(cudnnCreate, &handle) calls the function and yields a Status.
#define PF_CUDNN(function, ...)                                            \
  ::portafilter::CudnnStatus(::portafilter::Cudnn().function(__VA_ARGS__), \
                             #function)

#endif  // PORTAFILTER_CORE_CUDA_CUDNN_LIBRARY_H_
