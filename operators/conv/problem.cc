#include "operators/conv/problem.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/shape.h"

namespace portafilter {
namespace {

using enum ConvTensor;

// In the order of ConvTensor.
constexpr std::array kInputs = {&ConvBuffers::x, &ConvBuffers::w,
                                &ConvBuffers::y, &ConvBuffers::bias,
                                &ConvBuffers::residual};
constexpr std::array kResults = {&ConvBuffers::out, &ConvBuffers::dw,
                                 &ConvBuffers::db, &ConvBuffers::statistics};

TensorAxes SizesOfImage(const ConvGeometry& g, Side side) {
  const auto& [d, h, w] = g.axes;
  if (side == Side::kX) return {g.batch, g.channels, d.in, h.in, w.in};
  return {g.batch, g.filters, d.out, h.out, w.out};
}

// The step whose operand it is, or none.
ConvStep StepOf(const ConvProblem& problem, ConvTensor tensor) {
  const int index = static_cast<int>(tensor) - kFirstOperand;
  if (index < 0 || tensor >= JoinedInput(0)) return {};
  return (index < kMostSteps ? problem.before
                             : problem.after)[index % kMostSteps];
}

TensorAxes SizesOf(const ConvProblem& problem, ConvTensor tensor) {
  const ConvGeometry& g = problem.geometry;
  const auto by_channel = [&](Side side) {
    return TensorAxes{1, problem.layout(side).channels, 1, 1, 1};
  };
  const TensorAxes written = SizesOfImage(g, problem.writes);
  if (problem.joined[0] > 0) {
    for (const InputPart& part : problem.input_parts()) {
      if (part.tensor != tensor) continue;
      TensorAxes sizes = SizesOfImage(g, Opposite(problem.writes));
      sizes[1] = part.channels;
      sizes[2] = part.frames;
      return sizes;
    }
  }
  switch (tensor) {
    case kX:
      return SizesOfImage(g, Side::kX);
    case kY:
      return SizesOfImage(g, Side::kY);
    case kW:
    case kDw:
      return {g.filters, g.group_channels(), g.depth().kernel,
              g.height().kernel, g.width().kernel};
    case kBias:
      return by_channel(problem.writes);
    case kDb:
      return by_channel(problem.sums);
    case kResidual:
    case kOut:
      return written;
    case kStatistics:
      return {written[0], written[1], 1, 1, 2};
  }
  const ConvStep step = StepOf(problem, tensor);
  if (step.reads_image()) return written;
  TensorAxes sizes = by_channel(
      tensor < OperandAfter(0) ? Opposite(problem.writes) : problem.writes);
  sizes[0] = step.rows(g.batch);
  return sizes;
}

Status CheckGeometry(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (g.groups < 1 || g.channels % g.groups != 0 || g.filters % g.groups != 0) {
    return InvalidArgument("g must divide c and k");
  }
  for (const ConvAxis& axis : g.axes) {
    if (std::min({axis.kernel, axis.stride, axis.dilation}) < 1) {
      return InvalidArgument("f, s and d must be at least 1");
    }
    PF_RETURN_IF_ERROR(CheckShape(Shape{axis.out, axis.stride}));
    PF_RETURN_IF_ERROR(CheckShape(Shape{axis.kernel, axis.dilation}));
  }
  for (const ConvTensor tensor : {kX, kY, kW}) {
    PF_RETURN_IF_ERROR(CheckShape(SizesOf(problem, tensor)));
  }
  return OkStatus();
}

Status CheckSteps(const ConvProblem& problem) {
  const bool correlates = problem.FindAfter(ConvStep::kCorrelate).has_value();
  const bool fuses = HasSteps(problem.after) || problem.statistics;
  const bool needs_sole_pass = problem.prepares_input() ||
                               problem.constant_filter ||
                               (fuses && !correlates);
  if (problem.has_data_pass() ? needs_sole_pass && problem.pass_count() > 1
                              : needs_sole_pass || fuses) {
    return InvalidArgument(
        "steps, statistics, joined inputs and a constant filter need a data "
        "pass alone");
  }
  if (std::ranges::any_of(problem.before, &ConvStep::reads_image)) {
    return InvalidArgument(
        "add may only come after the convolution, as may a slope or correlate");
  }
  if (correlates && !(problem.statistics && EndsWithCorrelate(problem.after))) {
    return InvalidArgument("correlate must be the last step, with statistics");
  }
  return OkStatus();
}

// Each axis must step over all that have smaller strides.
Status CheckStrides(const TensorAxes& sizes, const TensorAxes& strides) {
  std::array<std::pair<int64_t, int64_t>, 5> axes;
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = {strides[i], sizes[i]};
  std::ranges::sort(axes);
  int64_t span = 1;
  for (const auto& [stride, size] : axes) {
    if (size <= 1) continue;
    if (stride < span) return InvalidArgument("its strides overlap");
    PF_RETURN_IF_ERROR(CheckShape(Shape{stride, size}));
    span += stride * (size - 1);
  }
  return OkStatus();
}

Status CheckForms(const ConvProblem& problem) {
  const std::vector<ConvTensor> used = problem.tensors();
  for (int i = 0; i < kConvTensors; ++i) {
    const auto tensor = static_cast<ConvTensor>(i);
    const TensorForm& form = problem.form(tensor);
    if (form == TensorForm()) continue;
    if (tensor == kStatistics || std::ranges::count(used, tensor) == 0) {
      return InvalidArgument("it takes no form for ", NameOf(tensor));
    }
    if (!form.strides) continue;
    PF_RETURN_IF_ERROR(CheckStrides(SizesOf(problem, tensor), *form.strides)
                           .WithContext(NameOf(tensor)));
  }
  return OkStatus();
}

}  // namespace

std::string NameOf(ConvTensor tensor) {
  constexpr std::array kNames = {"x",   "w",  "y",  "bias",      "residual",
                                 "out", "dw", "db", "statistics"};
  const int step = static_cast<int>(tensor) - kFirstOperand;
  if (step < 0) return kNames[static_cast<int>(tensor)];
  if (tensor >= JoinedInput(0)) return StrCat("joined", step - 2 * kMostSteps);
  return StrCat(step < kMostSteps ? "before" : "after", step % kMostSteps);
}

TensorAxes ConvProblem::PlanarStrides(Side side) const {
  const auto [n, c, d, h, w] = SizesOfImage(geometry, side);
  return {c * d * h * w, d * h * w, h * w, w, 1};
}

Status ConvProblem::Validate() const {
  if (pass_count() == 0 || (has_epilogue() && !has_data_pass())) {
    return InvalidArgument("a pass is missing");
  }
  PF_RETURN_IF_ERROR(CheckSteps(*this));
  PF_RETURN_IF_ERROR(CheckGeometry(*this));
  const InputPart first = input_parts().front();
  if (joined[0] > 0 && (joins_frames ? first.frames : first.channels) < 1) {
    return InvalidArgument("the joined inputs leave the first no ",
                           joins_frames ? "frame" : "channel");
  }
  if (alignment < static_cast<int>(SizeOf(type)) ||
      !std::has_single_bit(static_cast<unsigned>(alignment))) {
    return InvalidArgument("a must be a power of two, at least an element");
  }
  return CheckForms(*this);
}

std::optional<int> ConvProblem::FindAfter(ConvStep::Kind kind) const {
  const auto* const found = std::ranges::find(after, kind, &ConvStep::kind);
  if (found == after.end()) return std::nullopt;
  return static_cast<int>(found - after.begin());
}

ConvTensor ConvProblem::correlated() const {
  const std::optional<int> step = FindAfter(ConvStep::kCorrelate);
  return step ? OperandAfter(*step) : kOut;
}

int ConvProblem::images_read_after() const {
  return static_cast<int>(std::ranges::count_if(after, &ConvStep::reads_image));
}

bool ConvProblem::is_plain() const {
  return !prepares_input() && !HasSteps(after) && !statistics &&
         std::ranges::count(forms, TensorForm()) == kConvTensors;
}

std::vector<InputPart> ConvProblem::input_parts() const {
  const TensorAxes sizes = SizesOfImage(geometry, Opposite(writes));
  const auto first =
      joins_frames ? &InputPart::first_frame : &InputPart::first_channel;
  const auto count = joins_frames ? &InputPart::frames : &InputPart::channels;
  InputPart part = {
      .tensor = input(), .channels = sizes[1], .frames = sizes[2]};
  for (const int64_t more : joined) part.*count -= more;
  std::vector<InputPart> parts = {part};
  for (int i = 0; i < kMostJoined && joined[i] > 0; ++i) {
    part.tensor = JoinedInput(i);
    part.*first += std::exchange(part.*count, joined[i]);
    if (joins_frames) {
      part.first_position = part.first_frame * sizes[3] * sizes[4];
    }
    parts.push_back(part);
  }
  return parts;
}

std::vector<ConvTensor> ConvProblem::tensors() const {
  const std::array used = {
      Reads(Side::kX), has_data_pass(), Reads(Side::kY), bias,
      residual,        has_data_pass(), wgrad,           has_bias_gradient(),
      statistics};
  std::vector<ConvTensor> list;
  for (int i = 0; i < kFirstOperand; ++i) {
    if (used[i]) list.push_back(static_cast<ConvTensor>(i));
  }
  for (int i = 0; i < kMostSteps; ++i) {
    if (before[i].has_operand()) list.push_back(OperandBefore(i));
    if (after[i].has_operand()) list.push_back(OperandAfter(i));
  }
  for (int i = 0; i < kMostJoined && joined[i] > 0; ++i) {
    list.push_back(JoinedInput(i));
  }
  return list;
}

TensorView ConvProblem::ViewOf(ConvTensor tensor) const {
  const TensorAxes sizes = SizesOf(*this, tensor);
  if (tensor == kStatistics) {
    const bool wide = form(kOut).type.value_or(type) == DataType::kFloat64;
    return {wide ? DataType::kFloat64 : DataType::kFloat32, Order::kNchw, sizes,
            std::nullopt};
  }
  return {form(tensor).type.value_or(type), order, sizes, form(tensor).strides};
}

DataType ConvProblem::CommonType() const {
  DataType common = type;
  for (int i = 0; i < kConvTensors; ++i) {
    if (forms[i].type == DataType::kFloat64) return DataType::kFloat64;
    if (!HasUsualType(static_cast<ConvTensor>(i)) &&
        type != DataType::kFloat64) {
      common = DataType::kFloat32;
    }
  }
  return common;
}

bool ConvProblem::HasUsualType(ConvTensor tensor) const {
  const DataType own = form(tensor).type.value_or(type);
  return own == type ||
         (own == DataType::kFloat32 && StepOf(*this, tensor).has_rows());
}

ConvProblem ConvProblem::OnlyDataPass() const {
  ConvProblem part = *this;
  part.wgrad = part.accumulate = false;
  part.sums = Side::kNone;
  part.scale = 1;
  return part;
}

ConvProblem ConvProblem::WithoutDataPass() const {
  ConvProblem part = WithoutEpilogue();
  part.writes = Side::kNone;
  part.after = {};
  for (int i = 0; i < kMostSteps; ++i) part.form(OperandAfter(i)) = {};
  part.statistics = false;
  return part;
}

ConvProblem ConvProblem::OnlyFilterGradient() const {
  ConvProblem part = WithoutDataPass();
  part.sums = Side::kNone;
  return part;
}

ConvProblem ConvProblem::OnlyBiasGradient() const {
  ConvProblem part = WithoutDataPass();
  part.wgrad = false;
  return part;
}

ConvProblem ConvProblem::WithoutEpilogue() const {
  ConvProblem part = *this;
  part.bias = false;
  part.residual = false;
  part.activation = Activation::kIdentity;
  return part;
}

ConvProblem ConvProblem::WithPreparedInput() const {
  ConvProblem rest = *this;
  for (const InputPart& part : input_parts()) rest.form(part.tensor) = {};
  for (int i = 0; i < kMostSteps; ++i) rest.form(OperandBefore(i)) = {};
  rest.joined = {};
  rest.joins_frames = false;
  rest.before = {};
  return rest;
}

ConvProblem ConvProblem::Plain() const {
  ConvProblem plain = *this;
  plain.type = CommonType();
  plain.alignment = std::max(alignment, static_cast<int>(SizeOf(plain.type)));
  plain.joined = {};
  plain.joins_frames = false;
  plain.before = plain.after = {};
  plain.statistics = false;
  plain.forms = {};
  return plain;
}

const void* ConvBuffers::at(ConvTensor tensor) const {
  const auto index = static_cast<size_t>(tensor);
  if (index >= kFirstOperand) return operands[index - kFirstOperand];
  return IsResult(tensor) ? this->*kResults[index - kInputs.size()]
                          : this->*kInputs[index];
}

void ConvBuffers::Set(ConvTensor tensor, void* address) {
  const auto index = static_cast<size_t>(tensor);
  if (index >= kFirstOperand) {
    operands[index - kFirstOperand] = address;
  } else if (IsResult(tensor)) {
    this->*kResults[index - kInputs.size()] = address;
  } else {
    this->*kInputs[index] = address;
  }
}

int ConvBuffers::alignment() const {
  uintptr_t bits = kMaxAlignment;
  for (int i = 0; i < kConvTensors; ++i) {
    bits |= reinterpret_cast<uintptr_t>(at(static_cast<ConvTensor>(i)));
  }
  return static_cast<int>(bits & ~(bits - 1));
}

}  // namespace portafilter
