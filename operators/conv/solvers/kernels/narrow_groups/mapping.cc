#include "operators/conv/solvers/kernels/narrow_groups/mapping.h"

#include <algorithm>
#include <cstdlib>

#include "operators/conv/solvers/common/phases.h"

namespace portafilter::narrow_groups {
namespace {

constexpr int kWidestGroup = 32;
// With these, no coordinate of a tile that overhangs its tensor passes 2^31.
constexpr int64_t kLongestAxis = 1 << 28;
constexpr int64_t kLongestStep = 1 << 12;
constexpr int64_t kMostTaps = 1 << 10;
constexpr int64_t kMostPhases = 64;
// Up to here, a wider halo costs less than the short rows of dilation phases.
constexpr int64_t kWidestDilationInTile = 8;

Status CheckClass(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (!problem.has_data_pass() && !problem.wgrad) {
    return Unsupported("there is only a bias gradient");
  }
  if (g.empty()) return Unsupported("a tensor is empty");
  const int64_t widest = std::max(g.group_channels(), g.group_filters());
  if (g.groups == 1 || widest > kWidestGroup) {
    return Unsupported("it needs groups of at most ", kWidestGroup,
                       " channels");
  }
  if (problem.order == Order::kNchw && widest == 1) {
    return Unsupported("it takes depthwise layers only in NHWC");
  }
  if (g.taps() > kMostTaps) return Unsupported("the kernel is too large");
  return OkStatus();
}

Status CheckSizes(const ConvGeometry& g) {
  if (std::max({g.x_size() / g.batch, g.y_size() / g.batch, g.w_size()}) >
          INT32_MAX / 2 ||
      g.batch > kLongestAxis) {
    return Unsupported("a sample, the filter or the batch is too large");
  }
  for (const ConvAxis& axis : g.axes) {
    if (std::max(axis.stride, axis.dilation) > kLongestStep ||
        std::max({axis.in, axis.out * axis.stride, std::abs(axis.pad)}) >
            kLongestAxis) {
      return Unsupported("an axis, a stride or a dilation is too long");
    }
  }
  return OkStatus();
}

Axis MapAxis(const ConvAxis& from, int index, Side halo_side) {
  Axis axis;
  axis.kernel = axis.taps = from.kernel;
  if (halo_side == Side::kX) {
    axis.outputs = from.out;
    axis.origin = -from.pad;
    axis.advance[kHalo] = axis.stride = from.stride;
  } else {
    const auto phases = StridePhases::OfPaddedAxis(from);
    axis.outputs = CeilDiv(from.in, from.stride);
    axis.taps = phases.taps();
    axis.origin = phases.first;
    axis.advance[kCenter] = axis.step[kCenter] = axis.phases = phases.count;
    axis.phase_shift = phases.shift;
    axis.first_tap = phases.FilterTap(0, phases.first);
    axis.tap_delta = -phases.count;
  }
  const int dilation = from.dilation;
  if (index == kDepth) {
    // A tile has one output, so its planes are simply the taps.
    axis.step[kHalo] = dilation;
  } else if (from.stride == 1 &&
             (index == kHeight || dilation > kWidestDilationInTile)) {
    axis.dilation_phases = dilation;
    axis.outputs = CeilDiv(axis.outputs, dilation);
    axis.advance = axis.step = {dilation, dilation};
  } else {
    axis.tap_step = dilation;
  }
  return axis;
}

TensorShape ShapeOf(const ConvProblem& problem, const ConvGeometry& g,
                    Side side) {
  const Layout layout = problem.layout(side);
  const Layout filter = problem.filter_layout();
  const int element_bytes = SizeOf(problem.type);
  TensorShape shape;
  shape.group_width = layout.channels / g.groups;
  shape.filter_stride = side == Side::kX ? filter.channel_stride()
                                         : filter.channels * filter.positions;
  shape.channel_stride = layout.channel_stride();
  shape.sample_stride = layout.channels * layout.positions;
  int64_t stride = layout.position_stride();
  for (int i = kWidth; i >= kDepth; --i) {
    shape.size[i] = side == Side::kX ? g.axes[i].in : g.axes[i].out;
    shape.stride[i] = stride;
    if (i == kHeight && g.batch != problem.geometry.batch) {
      shape.stride[i] = shape.sample_stride;
    }
    stride *= shape.size[i];
  }
  const auto moves = [&](int bytes) {
    return problem.order == Order::kNhwc && problem.alignment >= bytes &&
           layout.channels * element_bytes % bytes == 0;
  };
  if (!moves(kChunkBytes)) {
    shape.access =
        element_bytes == 4 || moves(4) ? Access::kWord : Access::kElement;
  }
  return shape;
}

int ChooseColumnTaps(const Axis& height) {
  if (height.stride != 1 || height.tap_step != 1) return 1;
  // In about a clock each: two for a row's load, and one for an mma.
  const auto cost = [&](int taps) {
    return CeilDiv(height.taps, taps) *
           (2 * (kStripRows + taps - 1) + kStripRows * taps);
  };
  return std::min({1, 3, 5, 7},
                  [&](int a, int b) { return cost(a) < cost(b); });
}

// Whether the tiles' own pixels, at some offset into their halos, cover the
// halo tensor exactly once.
bool TilesCoverHalo(const Mapping& mapping) {
  for (int i = 0; i < 3; ++i) {
    const Axis& axis = mapping.axes[i];
    const int offset = -axis.origin / axis.step[kHalo];
    if (axis.stride != 1 || axis.phases != 1 || offset < 0 ||
        axis.origin % axis.step[kHalo] != 0 ||
        offset > (axis.taps - 1) * axis.tap_step ||
        mapping.tensors[kHalo].size[i] > mapping.tensors[kCenter].size[i]) {
      return false;
    }
  }
  return true;
}

}  // namespace

StatusOr<Mapping> MapProblem(const ConvProblem& problem) {
  PF_RETURN_IF_ERROR(CheckClass(problem));
  ConvGeometry g = problem.geometry;
  PF_RETURN_IF_ERROR(CheckSizes(g));
  if (g.rank() == 1 && std::max(g.x_size(), g.y_size()) <= INT32_MAX) {
    // Samples fill the rows of a strip. One tap high, they never mix.
    g.axes[kHeight] = {g.batch, g.batch};
    g.batch = 1;
  }

  const Side center_side =
      problem.has_data_pass()
          ? problem.writes
          : (problem.sums == Side::kX ? Side::kX : Side::kY);
  Mapping mapping;
  mapping.halo_side = center_side == Side::kX ? Side::kY : Side::kX;
  int64_t phases = 1;
  for (int i = 0; i < 3; ++i) {
    mapping.axes[i] = MapAxis(g.axes[i], i, mapping.halo_side);
    phases *= mapping.axes[i].phases;
    if (mapping.axes[i].phases > 1 && g.axes[i].dilation > 1) {
      return Unsupported("a transposed axis has both a stride and a dilation");
    }
  }
  if (phases > kMostPhases) return Unsupported("the stride is too large");

  mapping.batch = g.batch;
  mapping.groups = g.groups;
  mapping.element_bytes = SizeOf(problem.type);
  mapping.planar = problem.order == Order::kNchw;
  mapping.tensors = {ShapeOf(problem, g, mapping.halo_side),
                     ShapeOf(problem, g, center_side)};
  mapping.filter_group_stride = g.w_size() / g.groups;
  mapping.filter_tap_stride = problem.filter_layout().position_stride();
  mapping.column_taps = ChooseColumnTaps(mapping.axes[kHeight]);
  mapping.segments = CeilDiv(mapping.axes[kHeight].taps, mapping.column_taps);
  mapping.data_pass = problem.has_data_pass();
  mapping.wgrad = problem.wgrad;
  if (problem.has_bias_gradient()) {
    mapping.sums = problem.sums == center_side ? kCenter : kHalo;
    if (!problem.wgrad || (mapping.sums == kHalo && !TilesCoverHalo(mapping))) {
      return Unsupported("its tiles cannot yield this bias gradient too");
    }
  }
  return mapping;
}

}  // namespace portafilter::narrow_groups
