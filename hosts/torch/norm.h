// Runs a training step's norms through the C interface.
#ifndef PORTAFILTER_HOSTS_TORCH_NORM_H_
#define PORTAFILTER_HOSTS_TORCH_NORM_H_

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "hosts/torch/operand.h"

namespace portafilter::torch {

enum class NormPart { kForward, kStatistics, kGradient };

struct NormCall {
  auto operator<=>(const NormCall&) const = default;

  int64_t groups = 0;
  double epsilon = 0;
  std::string activation;
  double alpha = 0;

  NormPart part = NormPart::kForward;
  bool has_residual = false;
  bool has_sums = false;
};

// Takes and returns the ports of that part's operator. Any thread may
// call it. Errors are thrown.
std::vector<Operand> Normalize(NormCall call,
                               const std::vector<Operand>& inputs);

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_NORM_H_
