// What one call computes, as a plain value. Operators build it; solvers, caches
// and tools only read it.
#ifndef PORTAFILTER_OPERATORS_CONV_PROBLEM_H_
#define PORTAFILTER_OPERATORS_CONV_PROBLEM_H_

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>

#include "core/data_type.h"
#include "core/host_device.h"
#include "core/status.h"
#include "operators/conv/activation.h"
#include "operators/conv/geometry.h"

namespace portafilter {

// X or Y of geometry.h, or neither.
enum class Side { kNone, kX, kY };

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

  bool operator==(const ConvProblem&) const = default;

  ConvGeometry geometry;
  DataType type = DataType::kFloat32;  // Of every tensor.
  Order order = Order::kNchw;          // Of X, W and Y.
  // In bytes, of every tensor's address. At most kMaxAlignment.
  int alignment = 16;

  // The data pass: out = activation(convolution + bias + residual).
  Side writes = Side::kNone;
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::kIdentity;

  // The parameters' gradients: d = scale * gradient + (accumulate ? d : 0).
  bool wgrad = false;
  Side sums = Side::kNone;  // The bias gradient: sums that side by channel.
  bool accumulate = false;
  float scale = 1;
};

inline constexpr int kMaxAlignment = 16;

// The tensors of one call. Those that the problem does not use may be null.
struct ConvBuffers {
  const void* side(Side which) const { return which == Side::kX ? x : y; }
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
};

// One line that serves as log field, tuning key and tool argument:
//   fprop+bias+relu f16 nhwc n8 c64 k128 i56x56 o28x28 f3x3 s2x2 p1x1
// Fields at their defaults are left out.
std::string ToString(const ConvProblem& problem);
std::ostream& operator<<(std::ostream& out, const ConvProblem& problem);
StatusOr<ConvProblem> ParseProblem(std::string_view text);

// "f32", "f64", "f16" or "bf16".
StatusOr<DataType> ParseShortTypeName(std::string_view name);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_PROBLEM_H_
