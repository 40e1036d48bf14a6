// What one call computes, as a plain value. Operators build it; solvers, caches
// and tools only read it.
#ifndef PORTAFILTER_OPERATORS_CONV_PROBLEM_H_
#define PORTAFILTER_OPERATORS_CONV_PROBLEM_H_

#include <array>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "core/data_type.h"
#include "core/host_device.h"
#include "core/status.h"
#include "operators/conv/activation.h"
#include "operators/conv/geometry.h"
#include "operators/conv/steps.h"
#include "operators/conv/tensor_form.h"

namespace portafilter {

// X or Y of geometry.h, or neither.
enum class Side { kNone, kX, kY };

enum class ConvTensor {
  kX,
  kW,
  kY,
  kBias,
  kResidual,
  kOut,
  kDw,
  kDb,
  kStatistics,
  // More follow: see OperandBefore, OperandAfter and JoinedInput.
};

inline constexpr int kFirstOperand = 9;
inline constexpr int kFirstJoined = kFirstOperand + 2 * kMostSteps;
inline constexpr int kMostJoined = 5;
inline constexpr int kConvTensors = kFirstJoined + kMostJoined;

PF_HOST_DEVICE constexpr ConvTensor OperandBefore(int step) {
  return static_cast<ConvTensor>(kFirstOperand + step);
}
PF_HOST_DEVICE constexpr ConvTensor OperandAfter(int step) {
  return OperandBefore(kMostSteps + step);
}
constexpr ConvTensor JoinedInput(int index) {
  return static_cast<ConvTensor>(kFirstJoined + index);
}
constexpr bool IsResult(ConvTensor tensor) {
  return tensor >= ConvTensor::kOut && tensor <= ConvTensor::kStatistics;
}
PF_HOST_DEVICE constexpr ConvTensor TensorOf(Side side) {
  return side == Side::kX ? ConvTensor::kX : ConvTensor::kY;
}
PF_HOST_DEVICE constexpr Side Opposite(Side side) {
  return side == Side::kX ? Side::kY : Side::kX;
}

// As a problem's text has it: "x", "out", "after0".
std::string NameOf(ConvTensor tensor);

// Some channels, or some frames, of what a data pass reads.
struct InputPart {
  ConvTensor tensor;
  int64_t first_channel;
  int64_t channels;
  int64_t first_frame;
  int64_t frames;
  int64_t first_position;
};

// The four operators are made of the same passes:
//
//                          data pass   filter gradient   bias gradient
//   Conv                   fprop
//   ConvGradient           dgrad       wgrad             sums Y
//   ConvTranspose          dgrad
//   ConvTransposeGradient  fprop       wgrad             sums X
struct ConvProblem {
  // Y from X and W.
  PF_HOST_DEVICE bool fprop() const { return writes == Side::kY; }
  // X from Y and W.
  PF_HOST_DEVICE bool dgrad() const { return writes == Side::kX; }
  PF_HOST_DEVICE bool has_data_pass() const { return writes != Side::kNone; }
  PF_HOST_DEVICE bool has_bias_gradient() const { return sums != Side::kNone; }
  int pass_count() const {
    return (has_data_pass() ? 1 : 0) + (wgrad ? 1 : 0) +
           (has_bias_gradient() ? 1 : 0);
  }
  bool has_epilogue() const {
    return bias || residual || activation != Activation::kIdentity;
  }
  bool blends() const { return accumulate || scale != 1; }
  bool Reads(Side side) const {
    return wgrad || sums == side ||
           (has_data_pass() && (writes != side || FindAfter(ConvStep::kSlope)));
  }

  // Whether it reads it, as it does an input or a sum that it adds to.
  bool Reads(ConvTensor tensor) const {
    return !IsResult(tensor) || (accumulate && tensor != ConvTensor::kOut);
  }
  // What the data pass reads, or the first part of that.
  ConvTensor input() const { return TensorOf(Opposite(writes)); }
  std::vector<InputPart> input_parts() const;
  // Whether the data pass reads anything but one tensor as it is.
  bool prepares_input() const { return HasSteps(before) || joined[0] > 0; }

  // The index of the first such step after the convolution.
  std::optional<int> FindAfter(ConvStep::Kind kind) const;
  // What that step reads: its operand, or for a slope the layer's input.
  PF_HOST_DEVICE ConvTensor ReadAfter(int step) const {
    return after[step].kind == ConvStep::kSlope ? TensorOf(writes)
                                                : OperandAfter(step);
  }
  // What the second of the statistics multiplies `out` by.
  ConvTensor correlated() const;
  // How many tensors of the output's shape the steps after read.
  int images_read_after() const;

  // For a problem that no operator made, such as one that was typed.
  Status Validate() const;

  // Whether it has no step, no statistics, no joined input, and only tensors of
  // the usual form.
  bool is_plain() const;
  // Those that it reads or writes.
  std::vector<ConvTensor> tensors() const;
  // It has no address yet.
  TensorView ViewOf(ConvTensor tensor) const;
  // The strides that the image would have in NCHW.
  TensorAxes PlanarStrides(Side side) const;
  // The narrowest type that holds every value of every tensor. The results are
  // those of a problem in that type, each rounded to its own.
  DataType CommonType() const;
  // Whether the tensor's type is the problem's. Steps compute in float32 or
  // more, so that is also usual for the rows that they read.
  bool HasUsualType(ConvTensor tensor) const;

  TensorForm& form(ConvTensor tensor) {
    return forms[static_cast<int>(tensor)];
  }
  const TensorForm& form(ConvTensor tensor) const {
    return forms[static_cast<int>(tensor)];
  }

  PF_HOST_DEVICE Layout layout(Side side) const {
    return side == Side::kX
               ? Layout{order, geometry.channels, geometry.x_positions()}
               : Layout{order, geometry.filters, geometry.y_positions()};
  }
  PF_HOST_DEVICE Layout filter_layout() const {
    return {order, geometry.group_channels(), geometry.taps()};
  }
  PF_HOST_DEVICE int64_t size(Side side) const {
    return side == Side::kX ? geometry.x_size() : geometry.y_size();
  }

  // The same problem with only some of its parts.
  ConvProblem OnlyDataPass() const;
  ConvProblem OnlyFilterGradient() const;
  ConvProblem WithoutDataPass() const;
  ConvProblem OnlyBiasGradient() const;
  ConvProblem WithoutEpilogue() const;
  // It reads one dense tensor, on which the steps before have been run.
  ConvProblem WithPreparedInput() const;
  // The plain problem of the common type that lies within it.
  ConvProblem Plain() const;

  bool operator==(const ConvProblem&) const = default;

  ConvGeometry geometry;
  // Of every tensor whose form does not say otherwise.
  DataType type = DataType::kFloat32;
  Order order = Order::kNchw;
  // In bytes, of every tensor's address. At most kMaxAlignment.
  int alignment = 16;

  // The data pass is
  //   out = after(activation(convolution(before(input)) + bias + residual))
  // and the padding is zero whatever the steps before it.
  Side writes = Side::kNone;
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::kIdentity;

  // The parameters' gradients: d = scale * gradient + (accumulate ? d : 0).
  bool wgrad = false;
  Side sums = Side::kNone;  // The bias gradient: sums that side by channel.
  bool accumulate = false;
  float scale = 1;

  // The rest is for a problem that is only a data pass. But steps after it that
  // correlate, and their statistics, may come with the other passes.
  //
  // The channels of further tensors that are concatenated to the input, up to
  // the first zero. The geometry counts them all.
  std::array<int64_t, kMostJoined> joined = {};
  // They count positions along the depth instead, as a cache of frames does.
  bool joins_frames = false;
  ConvSteps before;
  ConvSteps after;
  // A further result: for each sample and channel, the sum of the values of
  // `out` as stored, and then that of their squares. It is dense, and float32
  // unless `out` is float64.
  bool statistics = false;
  // W and the bias keep their values, so a plan may pack them once.
  bool constant_filter = false;

  std::array<TensorForm, kConvTensors> forms;
};

inline constexpr int kMaxAlignment = 16;

// The tensors of one call. Those that the problem does not use may be null.
struct ConvBuffers {
  const void* side(Side which) const { return which == Side::kX ? x : y; }
  const void* at(ConvTensor tensor) const;
  void Set(ConvTensor tensor, void* address);
  // The largest power of two, up to kMaxAlignment, that divides every address.
  int alignment() const;
  bool operator==(const ConvBuffers&) const = default;

  const void* x = nullptr;
  const void* w = nullptr;
  const void* y = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;  // Shaped like `out`, and apart from it.
  void* out = nullptr;             // Of the data pass: shaped like X or Y.
  void* dw = nullptr;
  void* db = nullptr;
  void* statistics = nullptr;
  // And the joined inputs.
  std::array<const void*, kConvTensors - kFirstOperand> operands = {};
};

// One line that serves as log field, tuning key and tool argument:
//   fprop+bias+relu f16 nhwc n8 c64 k128 i56x56 o28x28 f3x3 s2x2 p1x1
// Fields at their defaults are left out. The rarer ones have names:
//   joined=32x32 before=scale+silu after=add dw=f32 out=@800x1x0x80x8
std::string ToString(const ConvProblem& problem);
std::ostream& operator<<(std::ostream& out, const ConvProblem& problem);
StatusOr<ConvProblem> ParseProblem(std::string_view text);

// "f32", "f64", "f16" or "bf16".
StatusOr<DataType> ParseShortTypeName(std::string_view name);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_PROBLEM_H_
