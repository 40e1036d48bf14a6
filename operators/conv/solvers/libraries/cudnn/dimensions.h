// A problem's sizes as cuDNN wants them, for either of its APIs.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_DIMENSIONS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_DIMENSIONS_H_

#include <cstdint>
#include <vector>

#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// Sizes are always N, C, spatial; the strides alone give the order.
struct CudnnTensorShape {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

// Two or three spatial axes: a 1D problem has a height of one.
struct CudnnDimensions {
  CudnnTensorShape x;
  CudnnTensorShape w;
  CudnnTensorShape y;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<int64_t> head_pads;
  std::vector<int64_t> tail_pads;
};

CudnnTensorShape DenseShape(std::vector<int64_t> sizes, Order order);

// Whether the head pads, used at the tails too, give the same output.
bool HasEqualPads(const ConvGeometry& geometry);

// OK if cuDNN can describe the padding: it takes no negative pads, and its
// numbered algorithms only `symmetric` ones.
Status CheckCudnnPadding(const ConvGeometry& geometry, bool symmetric);

// The padding must have passed that check.
CudnnDimensions DimensionsOf(const ConvProblem& problem);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_LIBRARIES_CUDNN_DIMENSIONS_H_
