// The three passes of a layer with few channels.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_PASSES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_PASSES_H_

#include <vector>

#include "operators/conv/solvers/common/tiled_solver.h"
#include "operators/conv/solvers/kernels/few_channels/layer.h"

namespace portafilter::few_channels {

// Each lists the tilings that fit in shared memory, most promising first.

// The wide tensor from the thin one.
namespace widening {
std::vector<NamedPlan> Plans(const ConvRequest& request, const Layer& layer);
}  // namespace widening

// The thin tensor from the wide one. For two spatial axes.
namespace thinning {
std::vector<NamedPlan> Plans(const ConvRequest& request, const Layer& layer);
}  // namespace thinning

// dW, with the wide tensor's sums if the problem has a bias gradient.
namespace filter_gradient {
std::vector<NamedPlan> Plans(const ConvRequest& request, const Layer& layer);
}  // namespace filter_gradient

}  // namespace portafilter::few_channels

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_PASSES_H_
