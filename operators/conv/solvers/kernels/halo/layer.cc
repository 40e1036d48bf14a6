#include "operators/conv/solvers/kernels/halo/layer.h"

#include <algorithm>

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/common/boxes.h"
#include "operators/conv/solvers/common/phases.h"

namespace portafilter::halo {
namespace {

Status CheckSizes(const ConvGeometry& g) {
  constexpr int64_t kMostStride = 16;
  constexpr int64_t kMostFilters = 1 << 16;
  if (std::max(g.channels, g.filters) > kMostFilters) {
    return Unsupported("it has over 2^16 channels");
  }
  for (const ConvAxis& axis : g.axes) {
    if (axis.stride > kMostStride) return Unsupported("a stride is over 16");
  }
  return CheckBoxIndexes(g);
}

Status CheckChannels(const ConvProblem& problem) {
  for (const InputPart& part : problem.input_parts()) {
    if (part.channels % kVectorChannels != 0 ||
        problem.alignment != kMaxAlignment) {
      return Unsupported("the input's channels are not whole, aligned vectors");
    }
  }
  if (problem.layout(problem.writes).channels % kVectorChannels != 0 &&
      (problem.residual || HasSteps(problem.after) || problem.statistics)) {
    return Unsupported("it fuses so much only into whole vectors of channels");
  }
  return OkStatus();
}

bool HasPlanarRuns(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (problem.fprop()) return g.width().out % kPlanarRun == 0;
  return g.width().in % kPlanarRun == 0 &&
         std::ranges::all_of(
             g.axes, [](const ConvAxis& axis) { return axis.stride == 1; });
}

Status CheckForms(const ConvProblem& problem) {
  for (const ConvTensor tensor : problem.tensors()) {
    const auto& strides = problem.form(tensor).strides;
    if (strides && (tensor != ConvTensor::kOut ||
                    strides != problem.PlanarStrides(problem.writes))) {
      return Unsupported("it takes no strided tensor but an output in NCHW");
    }
    if (strides && !HasPlanarRuns(problem)) {
      return Unsupported("it cannot write those rows in runs of 4 pixels");
    }
  }
  return OkStatus();
}

Layer::Axis Forwards(const ConvAxis& axis) {
  return {.source = static_cast<int>(axis.in),
          .target = static_cast<int>(axis.out),
          .taps = static_cast<int>(axis.kernel),
          .stride = static_cast<int>(axis.stride),
          .dilation = static_cast<int>(axis.dilation),
          .pad = static_cast<int>(axis.pad)};
}

Layer::Axis Backwards(const ConvAxis& axis) {
  const auto phases = StridePhases::OfPaddedAxis(axis);
  return {.source = static_cast<int>(axis.out),
          .target = static_cast<int>(axis.in),
          .taps = phases.taps(),
          .dilation = phases.count == 1 ? phases.dilation : 1,
          .pad = -phases.first,
          .phases = phases.count,
          .shift = phases.shift,
          .short_phases = phases.span * phases.count - phases.reach};
}

}  // namespace

Prologue Prologue::Of(const ConvSteps& steps) {
  Prologue prologue;
  if (!HasSteps(steps)) return prologue;
  int next = 0;
  if (steps[next].scales()) prologue.scale_step = next++;
  if (steps[next].kind == ConvStep::kShift ||
      steps[next].kind == ConvStep::kSampleShift) {
    prologue.shift_step = next++;
  }
  const auto [kind, activation] = steps[next];
  prologue.function = kind == ConvStep::kNone ? kLinear : kOther;
  if (steps[next + 1].kind != ConvStep::kNone) return prologue;
  if (kind == ConvStep::kSnake && next == 0) prologue.function = kSnake;
  if (activation == Activation::kRelu) prologue.function = kRelu;
  if (activation == Activation::kSilu) prologue.function = kSilu;
  if (activation.alpha > 0 && activation.alpha <= 1) {
    prologue.function = kLeaky;
    prologue.slope = activation.alpha;
  }
  return prologue;
}

StatusOr<Layer> Layer::Of(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (!problem.has_data_pass() || problem.pass_count() > 1 || g.groups != 1) {
    return Unsupported("it computes only a data pass with one group");
  }
  PF_RETURN_IF_ERROR(CheckForms(problem));
  PF_RETURN_IF_ERROR(CheckSizes(g));
  PF_RETURN_IF_ERROR(CheckChannels(problem));
  const auto channels =
      static_cast<int>(problem.layout(problem.writes).channels);
  Layer layer = {
      .samples = static_cast<int>(g.batch),
      .parts = problem.input_parts(),
      .joins_frames = problem.joins_frames,
      .mixes_samples = !problem.statistics &&
                       !DependsOnSample(problem.before) &&
                       !DependsOnSample(problem.after),
      .channels = channels,
      .phase_columns = RoundUp(channels, kVectorChannels),
      .writes_planes = problem.form(ConvTensor::kOut).strides.has_value()};
  if (!g.is_pointwise() || problem.joins_frames) {
    std::ranges::transform(g.axes, layer.axes.begin(),
                           problem.fprop() ? Forwards : Backwards);
    return layer;
  }
  if (layer.mixes_samples) layer.samples = 1;
  layer.axes[2].source = layer.axes[2].target =
      static_cast<int>(g.batch / layer.samples * g.x_positions());
  return layer;
}

}  // namespace portafilter::halo
