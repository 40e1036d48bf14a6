#include <memory>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/halo_dw/kernel.h"
#include "operators/conv/solvers/kernels/halo_dw/plan.h"

namespace portafilter::halo_dw {
namespace {

// A box of pixels in shared memory.
struct Box {
  int BytesTo(const Sides& pixel) const {
    return ((pixel[0] * sides[1] + pixel[1]) * sides[2] + pixel[2]) * 2 *
           channels;
  }

  BoxShape In(const ConvGeometry& g, Side side) const {
    const auto size = [&](int a) {
      return static_cast<int>(side == Side::kX ? g.axes[a].in : g.axes[a].out);
    };
    BoxShape shape = BoxShape::Dense(
        {static_cast<int>(side == Side::kX ? g.channels : g.filters), size(2),
         size(1), size(0), static_cast<int>(g.batch)},
        {channels, sides[2] * phases, sides[1], sides[0], 1});
    shape.strides[1] = phases;
    return shape;
  }

  Sides sides;
  int channels;
  int phases = 1;  // Along the width, of which it holds one.
};

void DescribeOperands(const Tiling& tiling, const Box& x, const Box& y,
                      Task& task) {
  const bool stacks = tiling.tile[1] % 2 == 0;
  const Sides second_line = {0, stacks ? 1 : 0, stacks ? 0 : kLine};
  const Sides step = {1, stacks ? 2 : 1, stacks ? kLine : 2 * kLine};
  // Where an index of the sum lies in the box of X.
  const auto x_bytes_to = [&](Sides index) {
    for (int a = 0; a < 2; ++a) index[a] *= task.dimensions[a].axis.stride;
    return x.BytesTo(index);
  };
  task.step_count = tiling.steps();
  for (int i = 0; i < task.step_count; ++i) {
    Sides pixel = PlaceIn(
        {tiling.tile[0], tiling.tile[1] / step[1], tiling.tile[2] / step[2]},
        i);
    for (int a = 0; a < 3; ++a) pixel[a] *= step[a];
    task.steps[i] = {x_bytes_to(pixel) / 16, y.BytesTo(pixel) / 16};
  }

  const auto shift_start = [&](int index) {
    Sides pixel =
        PlaceIn(tiling.shifts, std::min(index, task.slice_shifts - 1));
    for (int a = 0; a < 3; ++a) pixel[a] *= task.dimensions[a].axis.shift_pitch;
    return x.BytesTo(pixel);
  };
  for (int i = 0; i < task.products; ++i) {
    const int box_products = task.box_products.value();
    const int first = i % box_products * kProductRows / x.channels;
    task.x_operands[i] = TransposedRows(
        i / box_products * tiling.phases * task.x_pitch + shift_start(first),
        2 * x.channels, x_bytes_to(second_line),
        shift_start(first + 1) - shift_start(first));
  }
  const int dilation = CeilDiv(task.dimensions[2].axis.y_halo, kRowTaps - 1);
  task.y_operand =
      TransposedRows(task.y_start, 2 * y.channels, y.BytesTo(second_line),
                     y.BytesTo({0, 0, dilation}));
}

// It has no addresses yet.
Task Describe(const ConvGeometry& g, const Tiling& tiling) {
  Task task = {.slices = Divisor(tiling.slices),
               .channel_blocks = Divisor(
                   CeilDiv(g.channels, tiling.x_boxes * tiling.block_channels)),
               .box_products = Divisor(tiling.products() / tiling.x_boxes),
               .channels = static_cast<int>(g.channels),
               .filters = static_cast<int>(g.filters),
               .block_channels = tiling.block_channels,
               .x_boxes = tiling.x_boxes,
               .tiles = static_cast<int>(g.batch) * Volume(tiling.tiles),
               .parts = tiling.parts,
               .products = tiling.products(),
               .slice_shifts = Volume(tiling.shifts),
               .ring = SoleRing(tiling.ring),
               .x_bytes = tiling.x_bytes(),
               .x_pitch = tiling.x_pitch(),
               .y_bytes = tiling.y_bytes(),
               .y_start = tiling.y_start(),
               .part_stride = g.w_size()};
  for (int a = 0; a < 3; ++a) {
    const Axis axis = Axis::Of(g, a);
    task.dimensions[a] = {axis,
                          static_cast<int>(g.axes[a].kernel),
                          tiling.y_box[a],
                          axis.y_own(),
                          Divisor(tiling.tile[a]),
                          Divisor(tiling.tiles[a]),
                          Divisor(tiling.shifts[a]),
                          Divisor(CeilDiv(axis.shifts, tiling.shifts[a]))};
  }
  return task;
}

template <typename T>
auto KernelFor(const Tiling& tiling) {
  const bool is_narrow = tiling.block_filters == 32;
  if (tiling.phases == 1) {
    return is_narrow ? HaloDwKernel<T, 32, 1> : HaloDwKernel<T, 64, 1>;
  }
  return is_narrow ? HaloDwKernel<T, 32, 2> : HaloDwKernel<T, 64, 2>;
}

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  const ConvGeometry& g = problem.geometry;
  const Box x = {tiling.x_box, tiling.block_channels, tiling.phases};
  const Box y = {tiling.y_box, tiling.block_filters};
  const auto described = std::make_shared<Task>(Describe(g, tiling));
  DescribeOperands(tiling, x, y, *described);
  const auto kernel = problem.type == DataType::kFloat16
                          ? KernelFor<Half>(tiling)
                          : KernelFor<BFloat16>(tiling);
  const LaunchShape shape = {
      .grid = static_cast<unsigned>(tiling.slices * tiling.parts),
      .block = kThreads,
      .shared_bytes = tiling.ring.bytes()};
  const int64_t sums =
      problem.has_bias_gradient() ? kSummingWarps * g.filters : 0;
  return ConvPlan{
      tiling.parts * (g.w_size() + sums) * sizeof(float),
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) -> Status {
        Task task = *described;
        task.partials = reinterpret_cast<float*>(launch.workspace);
        if (sums > 0) {
          task.bias_partials = task.partials + task.parts * task.part_stride;
        }
        PF_RETURN_IF_ERROR(EncodeTensorMap(
            buffers.x, x.In(problem.geometry, Side::kX), task.x_map));
        PF_RETURN_IF_ERROR(EncodeTensorMap(
            buffers.y, y.In(problem.geometry, Side::kY), task.y_map));
        PF_RETURN_IF_ERROR(LaunchEarly(kernel, shape, launch.stream, task));
        return ReduceGradients(
            problem, {task.partials, task.parts, task.part_stride},
            {task.bias_partials, task.parts * kSummingWarps, task.filters},
            buffers, launch.stream);
      }};
}

}  // namespace portafilter::halo_dw
