#include "operators/conv/solvers/kernels/few_channels/layer.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace portafilter::few_channels {
namespace {

constexpr int kMostChannels = 8;
constexpr int kMostFilters = 4096;
constexpr int kMostTaps = 1024;
constexpr int kLongestStep = 32;
// Leaves room for the padding and for tiles that overhang.
constexpr int64_t kMostValues = int64_t{1} << 30;

Status CheckSizes(const ConvGeometry& g) {
  if (g.taps() > kMostTaps) return Unsupported("the kernel is too large");
  for (const ConvAxis& axis : g.axes) {
    if (std::max(axis.stride, axis.dilation) > kLongestStep) {
      return Unsupported("a stride or dilation is over ", kLongestStep);
    }
    if (std::abs(axis.pad) + axis.out * axis.stride > kMostValues) {
      return Unsupported("a padded axis is over 2^30 long");
    }
  }
  if (std::max(g.channels * g.x_positions(), g.filters * g.y_positions()) >
          kMostValues ||
      g.batch * std::max(g.x_positions(), g.y_positions()) > kMostValues) {
    return Unsupported("there are over 2^30 positions, or values in a sample");
  }
  return OkStatus();
}

Layer::Axis AxisOf(const ConvAxis& axis, bool flipped) {
  Layer::Axis narrow = {
      static_cast<int>(axis.in),       static_cast<int>(axis.out),
      static_cast<int>(axis.kernel),   static_cast<int>(axis.stride),
      static_cast<int>(axis.dilation), static_cast<int>(axis.pad)};
  if (flipped) {
    std::swap(narrow.thin, narrow.wide);
    narrow.pad = narrow.reach() - 1 - narrow.pad;
  }
  return narrow;
}

}  // namespace

StatusOr<Layer> Layer::Of(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (g.groups != 1) return Unsupported("there are groups");
  const bool flipped =
      g.filters < g.channels &&
      std::all_of(g.axes.begin(), g.axes.end(),
                  [](const ConvAxis& axis) { return axis.stride == 1; });
  const int64_t channels = flipped ? g.filters : g.channels;
  const int64_t filters = flipped ? g.channels : g.filters;
  if (channels > kMostChannels) {
    return Unsupported("there are over ", kMostChannels, " channels");
  }
  if (filters > kMostFilters) {
    return Unsupported("there are over ", kMostFilters, " filters");
  }
  PF_RETURN_IF_ERROR(CheckSizes(g));

  const Layout w = problem.filter_layout();
  Layer layer = {.batch = g.batch,
                 .channels = static_cast<int>(channels),
                 .filters = static_cast<int>(filters),
                 .depth = AxisOf(g.depth(), flipped),
                 .height = AxisOf(g.height(), flipped),
                 .width = AxisOf(g.width(), flipped),
                 .thin_positions = static_cast<int>(g.x_positions()),
                 .wide_positions = static_cast<int>(g.y_positions()),
                 .taps = static_cast<int>(g.taps()),
                 .filter_stride = static_cast<int>(g.channels * g.taps()),
                 .channel_stride = static_cast<int>(w.channel_stride()),
                 .tap_stride = static_cast<int>(w.position_stride()),
                 .value_bytes = static_cast<int>(SizeOf(problem.type)),
                 .planar = problem.order == Order::kNchw,
                 .aligned = problem.alignment == kMaxAlignment,
                 .flipped = flipped};
  if (flipped) {
    std::swap(layer.thin_positions, layer.wide_positions);
    std::swap(layer.filter_stride, layer.channel_stride);
  }
  return layer;
}

}  // namespace portafilter::few_channels
