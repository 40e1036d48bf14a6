// The three passes of a layer with few channels.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_FEW_CHANNELS_PASSES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_FEW_CHANNELS_PASSES_H_

#include <vector>

#include "operators/conv/solvers/common/tiled_solver.h"
#include "operators/conv/solvers/few_channels/layer.h"

namespace portafilter::few_channels {

// Each lists the tilings that fit in shared memory, most promising first.

// The wide tensor from the thin one.
std::vector<NamedPlan> WideningPlans(const ConvRequest& request,
                                     const Layer& layer);

// The thin tensor from the wide one. For two spatial axes.
std::vector<NamedPlan> ThinningPlans(const ConvRequest& request,
                                     const Layer& layer);

// dW, with the wide tensor's sums if the problem has a bias gradient.
std::vector<NamedPlan> FilterGradientPlans(const ConvRequest& request,
                                           const Layer& layer);

}  // namespace portafilter::few_channels

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_FEW_CHANNELS_PASSES_H_
