#include "operators/conv/solvers/libraries/cudnn/dimensions.h"

#include <algorithm>
#include <utility>

namespace portafilter {
namespace {

// Several tail pads give the same output. Most engines want the head's.
int64_t TailPad(const ConvAxis& axis) {
  return std::clamp(axis.pad, axis.tail(), axis.tail() + axis.stride - 1);
}

}  // namespace

CudnnTensorShape DenseShape(std::vector<int64_t> sizes, Order order) {
  std::vector<int64_t> strides(sizes.size());
  int64_t step = order == Order::kNhwc ? sizes[1] : 1;
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    strides[axis] = step;
    step *= sizes[axis];
  }
  strides[1] = order == Order::kNhwc ? 1 : step;
  strides[0] = order == Order::kNhwc ? step : step * sizes[1];
  return {std::move(sizes), std::move(strides)};
}

bool HasEqualPads(const ConvGeometry& geometry) {
  return std::ranges::all_of(geometry.axes, [](const ConvAxis& axis) {
    return TailPad(axis) == axis.pad;
  });
}

Status CheckCudnnPadding(const ConvGeometry& geometry, bool symmetric) {
  for (const ConvAxis& axis : geometry.axes) {
    if (axis.pad < 0 || TailPad(axis) < 0) {
      return Unsupported("cuDNN takes no negative padding");
    }
  }
  if (symmetric && !HasEqualPads(geometry)) {
    return Unsupported("cuDNN's numbered algorithms take no unequal pads");
  }
  return OkStatus();
}

CudnnDimensions DimensionsOf(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  CudnnDimensions dimensions;
  std::vector<int64_t> x = {g.batch, g.channels};
  std::vector<int64_t> w = {g.filters, g.group_channels()};
  std::vector<int64_t> y = {g.batch, g.filters};
  for (int index = g.rank() == 3 ? 0 : 1; index < 3; ++index) {
    const ConvAxis& axis = g.axes[index];
    x.push_back(axis.in);
    w.push_back(axis.kernel);
    y.push_back(axis.out);
    dimensions.strides.push_back(axis.stride);
    dimensions.dilations.push_back(axis.dilation);
    dimensions.head_pads.push_back(axis.pad);
    dimensions.tail_pads.push_back(TailPad(axis));
  }
  dimensions.x = DenseShape(x, problem.order);
  dimensions.w = DenseShape(w, problem.order);
  dimensions.y = DenseShape(y, problem.order);
  return dimensions;
}

}  // namespace portafilter
