#include "hosts/torch/norm.h"

#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "hosts/torch/prepared.h"

namespace portafilter::torch {
namespace {

// With all its digits, in any locale.
std::string Digits(double value) {
  std::array<char, 32> text = {};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

std::string Definition(const NormCall& call,
                       const std::vector<Operand>& inputs) {
  const size_t count = inputs.size() - (call.has_sums ? 1 : 0);
  std::string def;
  if (call.part == NormPart::kStatistics) {
    def =
        "type: 'FusedNormStatistics' input: ['input', 'weight', 'bias'] "
        "output: ['statistics', 'workspace']";
  } else if (call.part == NormPart::kGradient) {
    def = StrCat(
        "type: 'FusedNormGradient' "
        "input: ['input', 'weight', 'statistics', 'grad_output'] "
        "output: ['grad_input', 'grad_weight', 'grad_bias', 'workspace'] "
        "arg { name: 'has_residual' i: ",
        call.has_residual, " }");
    if (count > 4) def += " input: 'fifth' output: 'grad_residual'";
    if (count > 5) def += " input: 'sixth'";
  } else {
    def =
        "type: 'FusedNorm' input: ['input', 'weight', 'bias'] "
        "output: ['output', 'statistics', 'workspace']";
    if (call.has_residual) def += " input: 'residual'";
  }
  if (call.has_sums) def += " input: 'sums' arg { name: 'has_sums' i: 1 }";
  return StrCat(def, " arg { name: 'group' i: ", call.groups,
                " } arg { name: 'epsilon' f: ", Digits(call.epsilon),
                " } arg { name: 'activation' s: ", Quoted(call.activation),
                " } arg { name: 'activation_alpha' f: ", Digits(call.alpha),
                " }");
}

}  // namespace

std::vector<Operand> Normalize(NormCall call,
                               const std::vector<Operand>& inputs) {
  // NaN would match any key of the cache.
  if (std::isnan(call.epsilon) || std::isnan(call.alpha)) {
    throw std::runtime_error("eps or alpha is NaN");
  }
  // The first output, and the gradient's fifth.
  const unsigned images = call.part == NormPart::kStatistics ? 0 : 0b10001;
  const DeviceGuard guard = MakeCurrent(inputs[0].view().device);
  return FindPrepared(std::move(call), inputs, Definition).Run(inputs, images);
}

}  // namespace portafilter::torch
