// From an operator's settings and input shapes to its problem and outputs.
#ifndef PORTAFILTER_OPERATORS_CONV_SHAPES_H_
#define PORTAFILTER_OPERATORS_CONV_SHAPES_H_

#include "core/schema.h"
#include "core/status.h"
#include "operators/conv/problem.h"
#include "operators/conv/settings.h"

namespace portafilter {

struct InferredConv {
  ConvProblem problem;
  TensorSpecs outputs;
};

// Errors say which input or argument is at fault, and what was expected.
StatusOr<InferredConv> InferConv(const ConvSettings& settings,
                                 const TensorSpecs& inputs);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SHAPES_H_
