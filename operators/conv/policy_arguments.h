// The arguments that say how a convolution runs on a GPU.
#ifndef PORTAFILTER_OPERATORS_CONV_POLICY_ARGUMENTS_H_
#define PORTAFILTER_OPERATORS_CONV_POLICY_ARGUMENTS_H_

#include <vector>

#include "core/arguments.h"
#include "core/status.h"
#include "operators/conv/policy.h"

namespace portafilter {

// As in Caffe2, only Conv and its gradient have `float16_compute`.
std::vector<ArgSpec> PolicyArgSpecs(bool transposed);

StatusOr<ConvPolicy> ParsePolicy(const Arguments& args);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_POLICY_ARGUMENTS_H_
