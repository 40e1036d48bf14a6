#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/kernels/strided_signal/data_kernel.h"
#include "operators/conv/solvers/kernels/strided_signal/filter_kernel.h"
#include "operators/conv/solvers/kernels/strided_signal/forward_tiling.h"
#include "operators/conv/solvers/rewrites/staging/filters.h"
#include "operators/conv/solvers/rewrites/staging/rows.h"

namespace portafilter::strided_signal {
namespace {

template <typename T>
auto FilterKernelFor(int taps) {
  return taps == 2 ? FilterKernel<T, 2> : FilterKernel<T, kMostTaps>;
}

template <typename T>
auto DataKernelFor(int taps) {
  if (taps == 2) return DataKernel<T, 2>;
  return taps == 3 ? DataKernel<T, 3> : DataKernel<T, kMostDataTaps>;
}

class Plan {
 public:
  Plan(const ConvProblem& problem, const DataTiling& data,
       const FilterTiling& tiling)
      : problem_(problem),
        data_(data),
        tiling_(tiling),
        y_(PlainRows(problem, Side::kY, tiling.multiprocessors)),
        rows_(layout_.Add(y_.row_bytes())),
        bias_sums_(
            layout_.Add(problem.has_bias_gradient() ? BiasSumBytes(y_) : 0)),
        partials_(layout_.Add(tiling.parts > 1
                                  ? tiling.parts * problem.geometry.w_size() *
                                        sizeof(float)
                                  : 0)) {}

  size_t workspace_bytes() const { return layout_.bytes(); }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    PF_RETURN_IF_ERROR(CopyY(buffers, launch));
    if (problem_.dgrad()) PF_RETURN_IF_ERROR(RunDataPass(buffers, launch));
    return RunFilterGradient(buffers, launch);
  }

 private:
  bool is_float16() const { return problem_.type == DataType::kFloat16; }

  Taps taps() const {
    const ConvAxis& axis = problem_.geometry.width();
    return {static_cast<int>(axis.kernel), static_cast<int>(axis.dilation),
            static_cast<int>(axis.pad)};
  }

  Status CopyY(const ConvBuffers& buffers, const ConvLaunch& launch) const {
    std::byte* const rows = launch.workspace + rows_;
    if (!problem_.has_bias_gradient()) {
      return ImageToRows(y_, buffers.y, rows, nullptr, launch.stream);
    }
    return ImageToRowsAndBiasGradient(problem_, y_, buffers, rows,
                                      launch.workspace + bias_sums_,
                                      launch.stream);
  }

  Status MapY(const ConvLaunch& launch, int filters, int rows,
              TensorMap& map) const {
    return EncodeTensorMap(
        launch.workspace + rows_,
        BoxIn({y_.row_channels, y_.positions(), y_.batch}, {filters, rows, 1}),
        map);
  }

  // Until dW is due, its memory holds a channels-last copy of W.
  Status RunDataPass(const ConvBuffers& buffers,
                     const ConvLaunch& launch) const {
    const ConvGeometry& g = problem_.geometry;
    ConvProblem staged = problem_;
    staged.order = Order::kNhwc;
    PF_RETURN_IF_ERROR(
        StageFilter(problem_, staged, buffers.w, buffers.dw, launch.stream));
    DataTask task = {.loop = TileLoop(data_),
                     .taps = taps(),
                     .y_rows = data_.y_rows,
                     .channels = static_cast<int>(g.channels),
                     .length = static_cast<int>(g.width().in),
                     .dx = buffers.out};
    PF_RETURN_IF_ERROR(EncodeTensorMap(buffers.dw,
                                       BoxIn({g.channels, g.taps(), g.filters},
                                             {kRowValues, 1, kStageFilters}),
                                       task.w_map));
    PF_RETURN_IF_ERROR(MapY(launch, kStageFilters, data_.y_rows, task.y_map));
    return LaunchEarly(is_float16() ? DataKernelFor<Half>(task.taps.count)
                                    : DataKernelFor<BFloat16>(task.taps.count),
                       ShapeOf(data_), launch.stream, task);
  }

  Status RunFilterGradient(const ConvBuffers& buffers,
                           const ConvLaunch& launch) const {
    const ConvGeometry& g = problem_.geometry;
    FilterTask task = {
        .ring = SoleRing(tiling_.ring),
        .taps = taps(),
        .filter_tiles = Divisor(CeilDiv(g.filters, kTileSide)),
        .channel_tiles = Divisor(CeilDiv(g.channels, kTileSide)),
        .tap_groups = Divisor(CeilDiv(g.taps(), tiling_.taps)),
        .row_stretches = Divisor(tiling_.row_stretches),
        .channels = static_cast<int>(g.channels),
        .filters = static_cast<int>(g.filters),
        .x_boxes = tiling_.x_boxes,
        .y_rows = tiling_.y_rows,
        .y_box_bytes = tiling_.y_box_bytes(),
        .stretches = tiling_.stretches,
        .parts = tiling_.parts,
        .partials = tiling_.parts > 1
                        ? reinterpret_cast<float*>(launch.workspace + partials_)
                        : nullptr,
        .dw = buffers.dw,
        .blend = Blend(problem_)};
    PF_RETURN_IF_ERROR(EncodeTensorMap(
        buffers.x,
        BoxIn({g.width().in, g.channels, g.batch}, {kRowValues, kTileSide, 1}),
        task.x_map));
    PF_RETURN_IF_ERROR(MapY(launch, kRowValues, tiling_.y_rows, task.y_map));
    PF_RETURN_IF_ERROR(
        LaunchEarly(is_float16() ? FilterKernelFor<Half>(tiling_.taps)
                                 : FilterKernelFor<BFloat16>(tiling_.taps),
                    {static_cast<unsigned>(tiling_.slices * tiling_.parts),
                     kThreads, tiling_.ring.bytes()},
                    launch.stream, task));
    if (task.partials == nullptr) return OkStatus();
    return ReducePartials(problem_, task.partials, tiling_.parts, g.w_size(),
                          g.w_size(), buffers.dw, launch.stream);
  }

  ConvProblem problem_;
  DataTiling data_;
  FilterTiling tiling_;
  RowsOfImage y_;
  WorkspaceLayout layout_;
  size_t rows_, bias_sums_, partials_;
};

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  if (!tiling.filter) return MakeForwardPlan(problem, tiling.data);
  const Plan plan(problem, tiling.data, *tiling.filter);
  return ConvPlan{plan.workspace_bytes(), plan};
}

}  // namespace portafilter::strided_signal
