#include <algorithm>
#include <memory>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/statistics.h"
#include "operators/conv/solvers/kernels/halo/kernels.h"
#include "operators/conv/solvers/kernels/halo/packing.h"
#include "operators/conv/solvers/kernels/halo/plan.h"

namespace portafilter::halo {
namespace {

// Calls visit(index, place) for each place in a box with those sides.
template <typename Visit>
void ForEachPlace(const Sides& sides, const Visit& visit) {
  for (int i = 0; i < Volume(sides); ++i) visit(i, PlaceIn(sides, i));
}

// Calls visit(index, corner in the tile) for each square fragment.
template <typename Visit>
void ForEachFragment(const Tiling& tiling, const Visit& visit) {
  const int axis = tiling.paired_axis;
  const int pairs = tiling.shape().fragments / 2;  // Of a warpgroup.
  Sides sides = {1, kFragmentSide, kFragmentSide};
  if (axis >= 0) sides[axis] *= 2;
  Sides counts;
  for (int a = 0; a < 3; ++a) counts[a] = tiling.tile[a] / sides[a];
  ForEachPlace(counts, [&](int i, Sides corner) {
    for (int a = 0; a < 3; ++a) corner[a] *= sides[a];
    const int first = axis < 0 ? i : i + i / pairs * pairs;
    visit(first, corner);
    if (axis < 0) return;
    ++corner[axis];
    visit(first + pairs, corner);
  });
}

void DescribeBoxes(const Layer& layer, const Tiling& tiling, Task& task) {
  const auto offset = [&](const std::array<int, 3>& pixel) {
    return ((pixel[0] * tiling.box[1] + pixel[1]) * tiling.box[2] + pixel[2]) *
           tiling.row_bytes() / 16;
  };
  std::array<int, 3> taps;
  for (int a = 0; a < 3; ++a) taps[a] = layer.axes[a].taps / tiling.boxes[a];
  if (tiling.paired_axis >= 0) taps[tiling.paired_axis] = 1;
  ForEachPlace(taps, [&](int i, std::array<int, 3> tap) {
    for (int a = 0; a < 3; ++a) tap[a] *= layer.axes[a].dilation;
    task.step_offsets[0][i] = task.step_offsets[1][2 * i] = offset(tap);
    task.step_offsets[1][2 * i + 1] = offset(tap) + 2 * kStepDepth / 16;
  });
  for (int i = 0; i < kMostFragments; ++i) {
    task.fragment_offsets[i] = i * kFragmentRows * tiling.row_bytes() / 16;
  }
  if (tiling.form == Form::kSquare) {
    ForEachFragment(tiling, [&](int i, const Sides& corner) {
      std::ranges::copy(corner, task.fragment_corners[i]);
      task.fragment_offsets[i] = offset(corner);
    });
  }
  ForEachBlock(
      layer, tiling.block_channels, [&](int part, int first, int steps) {
        task.blocks[task.block_count++] = {static_cast<uint8_t>(part),
                                           static_cast<uint8_t>(steps - 1),
                                           static_cast<uint16_t>(first)};
        task.weight_stages_of_box +=
            CeilDiv(steps * tiling.box_stacks, tiling.stage_steps);
      });
}

// It has no addresses yet.
void Describe(const Layer& layer, const Tiling& tiling, Task& task) {
  for (size_t i = 0; i < layer.parts.size(); ++i) {
    task.parts[i] = {static_cast<int>(layer.parts[i].first_channel),
                     static_cast<int>(layer.parts[i].channels),
                     static_cast<int>(layer.parts[i].first_frame)};
  }
  task.frame_parts =
      layer.joins_frames ? static_cast<int>(layer.parts.size()) : 1;
  task.samples = layer.samples;
  task.tile_samples = tiling.tile_samples;
  for (int a = 0; a < 3; ++a) {
    const Layer::Axis& axis = layer.axes[a];
    task.axes[a] = {.source = axis.source,
                    .target = axis.target,
                    .stride = axis.stride,
                    .pad = axis.pad,
                    .shift = axis.shift,
                    .tile = tiling.tile[a],
                    .boxes = tiling.boxes[a],
                    .long_phases = axis.phases - axis.short_phases,
                    .tiles = Divisor(tiling.tiles[a]),
                    .dilation = Divisor(axis.dilation),
                    .phases = Divisor(axis.phases),
                    .box = Divisor(tiling.box[a])};
  }
  task.column_tiles = Divisor(tiling.column_tiles);
  task.phase_columns = Divisor(layer.phase_columns);
  task.jobs = tiling.jobs;
  task.columns = layer.columns();
  task.tile_columns = tiling.shape().columns;
  task.channels = layer.channels;
  task.cooperative = tiling.cooperative;
  task.resident = tiling.resident;
  task.form = tiling.form;
  task.follows_phase =
      tiling.SkipsTaps(layer) ||
      (tiling.follows_phase &&
       (layer.axes[0].shift | layer.axes[1].shift | layer.axes[2].shift) != 0);
  task.grid = Divisor(tiling.grid);
  task.column_turn = ColumnTurn(layer, tiling);
  task.splits = tiling.boxes != std::array{1, 1, 1};
  const std::vector<uint8_t> order = OrderTiles(layer, tiling);
  task.is_ordered = !order.empty();
  std::ranges::copy(order, task.tile_order);
  task.writes_planes = layer.writes_planes;
  task.writes_vectors =
      !layer.writes_planes && layer.channels % kVectorChannels == 0;
  task.row_bytes = tiling.row_bytes();
  task.box_pixels = tiling.box_pixels();
  task.box_pieces = tiling.box_pieces;
  task.box_stacks = tiling.box_stacks;
  task.box_steps = tiling.box_steps;
  task.step_bytes = tiling.step_bytes();
  task.line_step = tiling.line_step();
  task.stage_steps = tiling.stage_steps;
  DescribeBoxes(layer, tiling, task);

  task.inputs = {0, tiling.input_stage_bytes(), Divisor(tiling.input_stages)};
  task.weights = {tiling.input_stages * tiling.input_stage_bytes(),
                  tiling.weight_stage_bytes(), Divisor(tiling.weight_stages)};
  task.statistics_start =
      task.weights.first + tiling.weight_stages * tiling.weight_stage_bytes();
  task.barriers_start = task.statistics_start + tiling.statistics_bytes;
}

BoxShape BoxOf(const Layer& layer, const Tiling& tiling,
               const InputPart& part) {
  BoxShape shape;
  shape.strides.fill(1);
  shape.sizes[0] = part.channels;
  shape.extents[0] = tiling.block_channels;
  shape.sizes[4] = layer.samples;
  shape.extents[4] = tiling.tile_samples;
  for (int a = 0; a < 3; ++a) {
    const int pixels = tiling.box[a] / (a == 2 ? tiling.box_pieces : 1);
    shape.sizes[3 - a] = layer.axes[a].source;
    shape.extents[3 - a] = pixels * layer.axes[a].stride;
    shape.strides[3 - a] = layer.axes[a].stride;
  }
  if (layer.joins_frames) shape.sizes[3] = part.frames;
  return shape;
}

// The workspace has the partial statistics, and then the packed filter.
template <typename T>
class Plan {
 public:
  Plan(const ConvProblem& problem, const Layer& layer, const Tiling& tiling,
       Kernel kernel)
      : problem_(problem),
        layer_(layer),
        tiling_(tiling),
        kernel_(kernel),
        statistics_(problem, int64_t{tiling.jobs} / tiling.column_tiles /
                                 layer.samples * tiling.warpgroups() *
                                 layer.phases()),
        packer_(problem, layer, tiling, Described()) {}

  size_t packed_start() const {
    return RoundUp(statistics_.bytes(), kWorkspaceAlignment);
  }
  const PackWeights<T>& packer() const { return packer_; }

  Status Run(const ConvBuffers& buffers, const ConvLaunch& launch) const {
    const std::byte* packed = launch.packed;
    if (packed == nullptr) {
      std::byte* const place = launch.workspace + packed_start();
      PF_RETURN_IF_ERROR(packer_.Queue(buffers, place, launch.stream));
      packed = place;
    }
    Task task = task_;
    for (size_t i = 0; i < layer_.parts.size(); ++i) {
      const InputPart& part = layer_.parts[i];
      PF_RETURN_IF_ERROR(EncodeTensorMap(
          buffers.at(part.tensor), BoxOf(layer_, tiling_, part), task.maps[i]));
    }
    task.packed_weights = packed;
    task.bias = packed + packer_.weight_bytes();
    task.before = VectorSteps::Before(problem_, buffers);
    if (problem_.residual && layer_.phases() == 1) {
      task.residual = buffers.residual;
    }
    task.after =
        VectorSteps::AfterBias(problem_, buffers, task.residual != nullptr);
    task.out = buffers.out;
    task.partial_statistics = statistics_.Place(buffers, launch.workspace);
    const LaunchShape shape = {
        .grid = static_cast<unsigned>(tiling_.grid),
        .block = kThreads,
        .shared_bytes = static_cast<size_t>(tiling_.shared_bytes()),
        // Layers of unequal tiles were measured a tenth slower with it.
        .starts_early = !task.is_ordered};
    PF_RETURN_IF_ERROR(Launch(kernel_, shape, launch.stream, task));
    return statistics_.Sum(buffers, launch.workspace, launch.stream);
  }

 private:
  const Task& Described() {
    Describe(layer_, tiling_, task_);
    task_.prologue = Prologue::Of(problem_.before);
    task_.plane = Divisor(problem_.layout(problem_.writes).positions);
    return task_;
  }

  Task task_ = {};
  ConvProblem problem_;
  Layer layer_;
  Tiling tiling_;
  Kernel kernel_;
  PartialStatistics statistics_;
  PackWeights<T> packer_;
};

template <typename T>
ConvPlan Wrap(const ConvProblem& problem, const Layer& layer,
              const Tiling& tiling, Kernel kernel) {
  const auto plan =
      std::make_shared<const Plan<T>>(problem, layer, tiling, kernel);
  const size_t packed_bytes = plan->packer().bytes();
  return {plan->packed_start() + packed_bytes,
          [plan](const ConvBuffers& buffers, const ConvLaunch& launch) {
            return plan->Run(buffers, launch);
          },
          packed_bytes,
          [plan](const ConvBuffers& buffers, std::byte* packed, Stream stream) {
            return plan->packer().Queue(buffers, packed, stream);
          }};
}

}  // namespace

StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling) {
  PF_ASSIGN_OR_RETURN(const Layer layer, Layer::Of(problem));
  const int shape = tiling.shape_index;
  return problem.type == DataType::kFloat16
             ? Wrap<Half>(problem, layer, tiling, Float16Kernel(shape))
             : Wrap<BFloat16>(problem, layer, tiling, BFloat16Kernel(shape));
}

}  // namespace portafilter::halo
