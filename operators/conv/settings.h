// Reads the arguments of the four convolution operators.
#ifndef PORTAFILTER_OPERATORS_CONV_SETTINGS_H_
#define PORTAFILTER_OPERATORS_CONV_SETTINGS_H_

#include <cstdint>
#include <vector>

#include "core/arguments.h"
#include "core/status.h"
#include "operators/common/window.h"
#include "operators/conv/activation.h"
#include "operators/conv/policy.h"

namespace portafilter {

// Which of the four operators.
struct ConvKind {
  bool transposed = false;
  bool gradient = false;
};

// Where a gradient operator's results are among its outputs; -1 if unwanted.
struct GradientOutputs {
  int filter = -1;
  int bias = -1;
  int input = -1;
};

struct ConvSettings {
  ConvKind kind;
  Window window;
  std::vector<int64_t> output_shape;  // Of ConvTranspose, or empty.
  std::vector<int64_t> adj;
  int64_t groups = 1;
  Activation activation = Activation::kIdentity;
  GradientOutputs outputs;
  bool accumulate = false;
  float scale = 1;
  ConvPolicy policy;
  int cudnn_state = 0;
};

std::vector<ArgSpec> ConvArgSpecs(ConvKind kind);

// A gradient operator may have `further_outputs` after its gradients.
StatusOr<ConvSettings> ParseConvSettings(const Arguments& args, ConvKind kind,
                                         int further_outputs = 0);

// LeakyRelu's.
inline constexpr double kUsualAlpha = 0.01;

// From the arguments with these two names.
StatusOr<Activation> ParseActivation(const Arguments& args, const char* kind,
                                     const char* alpha);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SETTINGS_H_
