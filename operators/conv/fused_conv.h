// FusedConv and FusedConvTranspose: a convolution with what surrounds it.
#ifndef PORTAFILTER_OPERATORS_CONV_FUSED_CONV_H_
#define PORTAFILTER_OPERATORS_CONV_FUSED_CONV_H_

#include "core/schema.h"
#include "operators/conv/conv_operator.h"

namespace portafilter {

Schema FusedConvSchema(ConvKind kind);

// What such an operator computes from those inputs.
StatusOr<ConvProblem> FusedConvProblem(const Arguments& args, ConvKind kind,
                                       const TensorSpecs& inputs);

OperatorFactory FusedConvFactory(
    ConvKind kind, ConvRunner (*make_runner)(const ConvSettings&));

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_FUSED_CONV_H_
