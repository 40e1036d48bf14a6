// Which layout PyTorch gives a convolution's results.
#ifndef PORTAFILTER_HOSTS_TORCH_MEMORY_FORMAT_H_
#define PORTAFILTER_HOSTS_TORCH_MEMORY_FORMAT_H_

#include "hosts/torch/stable_abi.h"

namespace portafilter::torch {

// As suggests_channels_last in _memory_format.py, but never for a 1D
// convolution unless `for_signals`. Errors are thrown.
bool SuggestsChannelsLast(const OwnedTensor& input, const OwnedTensor& weight,
                          bool for_signals);

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_MEMORY_FORMAT_H_
