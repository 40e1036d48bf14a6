// The implementation that the four convolution operators share.
#ifndef PORTAFILTER_OPERATORS_CONV_CONV_OPERATOR_H_
#define PORTAFILTER_OPERATORS_CONV_CONV_OPERATOR_H_

#include <functional>

#include "core/device.h"
#include "core/operator.h"
#include "core/status.h"
#include "operators/conv/problem.h"
#include "operators/conv/settings.h"

namespace portafilter {

// Computes one operator's problems on one kind of device.
using ConvRunner = std::function<Status(const Context&, const ConvProblem&,
                                        const ConvBuffers&)>;

OperatorFactory ConvFactory(ConvKind kind,
                            ConvRunner (*make_runner)(const ConvSettings&));

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_CONV_OPERATOR_H_
