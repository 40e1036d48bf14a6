#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/kernels/strided_dw/kernel.h"
#include "operators/conv/solvers/rewrites/staging/rows.h"

namespace portafilter::strided_dw {
namespace {

template <typename T>
auto KernelFor(const Tiling& tiling) {
  return tiling.taps == kMostTaps ? StridedDwKernel<T, kMostTaps>
                                  : StridedDwKernel<T, kMostTaps - 1>;
}

// It has no addresses yet.
Task Describe(const ConvProblem& problem, const Tiling& tiling) {
  const ConvGeometry& g = problem.geometry;
  Task task = {.ring = SoleRing(tiling.ring),
               .filter_tiles = Divisor(CeilDiv(g.filters, kTileSide)),
               .channel_tiles = Divisor(CeilDiv(g.channels, kTileSide)),
               .tap_groups = Divisor(CeilDiv(g.width().kernel, tiling.taps)),
               .row_stretches = Divisor(tiling.row_stretches),
               .channels = static_cast<int>(g.channels),
               .filters = static_cast<int>(g.filters),
               .taps = static_cast<int>(g.taps()),
               .x_boxes = tiling.x_boxes,
               .y_rows = tiling.y_rows,
               .y_box_bytes = tiling.y_box_bytes(),
               .stretches = tiling.stretches,
               .parts = tiling.parts,
               .blend = Blend(problem)};
  for (int a = 0; a < 3; ++a) {
    const ConvAxis& axis = g.axes[a];
    task.axes[a] = {
        Divisor(axis.out), Divisor(axis.kernel), static_cast<int>(axis.stride),
        static_cast<int>(axis.dilation), static_cast<int>(axis.pad)};
  }
  return task;
}

BoxShape BoxIn(const std::array<int64_t, 5>& sizes,
               const std::array<int, 5>& extents) {
  BoxShape shape = BoxShape::Dense({}, extents);
  std::ranges::copy(sizes, shape.sizes.begin());
  return shape;
}

class Plan {
 public:
  Plan(const ConvProblem& problem, const Tiling& tiling)
      : problem_(problem),
        tiling_(tiling),
        y_(PlainRows(problem, Side::kY, tiling.multiprocessors)),
        rows_(layout_.Add(y_.row_bytes())),
        bias_sums_(layout_.Add(problem.has_bias_gradient()
                                   ? SumParts(y_) * y_.channels * sizeof(float)
                                   : 0)),
        partials_(layout_.Add(tiling.parts > 1
                                  ? tiling.parts * problem.geometry.w_size() *
                                        sizeof(float)
                                  : 0)) {}

  size_t workspace_bytes() const { return layout_.bytes(); }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    PF_RETURN_IF_ERROR(CopyY(buffers, launch));
    const ConvGeometry& g = problem_.geometry;
    const auto& [d, h, w] = g.axes;
    Task task = Describe(problem_, tiling_);
    task.dw = buffers.dw;
    if (tiling_.parts > 1) {
      task.partials = reinterpret_cast<float*>(launch.workspace + partials_);
    }
    PF_RETURN_IF_ERROR(
        EncodeTensorMap(buffers.x,
                        BoxIn({w.in, h.in, d.in, g.channels, g.batch},
                              {kRowValues, 1, 1, kTileSide, 1}),
                        task.x_map));
    PF_RETURN_IF_ERROR(
        EncodeTensorMap(launch.workspace + rows_,
                        BoxIn({y_.row_channels, w.out, h.out, d.out, g.batch},
                              {kRowValues, tiling_.y_rows, 1, 1, 1}),
                        task.y_map));
    PF_RETURN_IF_ERROR(LaunchEarly(
        problem_.type == DataType::kFloat16 ? KernelFor<Half>(tiling_)
                                            : KernelFor<BFloat16>(tiling_),
        {static_cast<unsigned>(tiling_.slices * tiling_.parts), kThreads,
         tiling_.ring.bytes()},
        launch.stream, task));
    if (task.partials == nullptr) return OkStatus();
    return ReducePartials(problem_, task.partials, tiling_.parts, g.w_size(),
                          g.w_size(), buffers.dw, launch.stream);
  }

 private:
  // db rides on the copy.
  Status CopyY(const ConvBuffers& buffers, const ConvLaunch& launch) const {
    float* const sums =
        problem_.has_bias_gradient()
            ? reinterpret_cast<float*>(launch.workspace + bias_sums_)
            : nullptr;
    PF_RETURN_IF_ERROR(ImageToRows(y_, buffers.y, launch.workspace + rows_,
                                   sums, launch.stream));
    if (sums == nullptr) return OkStatus();
    return ReducePartials(problem_, sums, SumParts(y_), y_.channels,
                          y_.channels, buffers.db, launch.stream);
  }

  ConvProblem problem_;
  Tiling tiling_;
  RowsOfImage y_;
  WorkspaceLayout layout_;
  size_t rows_, bias_sums_, partials_;
};

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  const Plan plan(problem, tiling);
  return ConvPlan{plan.workspace_bytes(), plan};
}

}  // namespace portafilter::strided_dw
