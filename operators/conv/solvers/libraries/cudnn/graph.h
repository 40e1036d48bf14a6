// One pass of a problem, with its epilogue, as a graph of cuDNN operations.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_GRAPH_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_GRAPH_H_

#include <cstdint>
#include <vector>

#include "core/cuda/cudnn_descriptor.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

bool CanDescribe(Activation activation);

// The operations in order, summing in `compute_type`. Needs no GPU.
StatusOr<std::vector<CudnnDescriptor>> DescribeOperations(
    const ConvProblem& problem, DataType compute_type);

StatusOr<CudnnDescriptor> DescribeGraph(const ConvProblem& problem,
                                        DataType compute_type,
                                        cudnnHandle_t handle);

// The variant pack that gives such a graph its tensors.
StatusOr<CudnnDescriptor> DescribeArguments(const ConvProblem& problem,
                                            const ConvBuffers& buffers,
                                            void* workspace);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_GRAPH_H_
