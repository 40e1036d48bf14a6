// Runs PyTorch's convolutions through the C interface.
#ifndef PORTAFILTER_HOSTS_TORCH_CONVOLUTION_H_
#define PORTAFILTER_HOSTS_TORCH_CONVOLUTION_H_

#include <compare>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "hosts/torch/operand.h"
#include "hosts/torch/switches.h"

namespace portafilter::torch {

struct Geometry {
  auto operator<=>(const Geometry&) const = default;

  std::vector<int64_t> stride;
  std::vector<int64_t> pads;  // The heads, then the tails.
  std::vector<int64_t> dilation;
  bool transposed = false;
  std::vector<int64_t> output_padding;
  int64_t groups = 1;
};

// All that the OperatorDef says, but for the kernel's size.
struct ConvCall {
  auto operator<=>(const ConvCall&) const = default;

  // A text has the same numbers, with a space after each. It is quicker to pass
  // and to look up than the lists, and is read only once.
  std::variant<Geometry, std::string> geometry;
  bool channels_last = false;

  Switches switches;

  // With any of these it is the gradient operator.
  bool wants_weight = false;
  bool wants_bias = false;
  bool wants_input = false;

  // It also finds a norm's sums: of each sample, or of the whole batch. A
  // gradient first runs the steps `after`, whose operands follow dY.
  bool has_sums = false;
  bool sums_batch = false;
  std::string after;
};

// Takes X, the filter, and then the bias if there is one, or dY. Returns Y, or
// the wanted ones of dW, db and dX, and then any sums. Uses PyTorch's current
// stream and its allocator. Any thread may call it. Errors are thrown.
std::vector<Operand> Convolve(ConvCall call,
                              const std::vector<Operand>& inputs);

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_CONVOLUTION_H_
