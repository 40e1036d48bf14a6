// Autocast's cache of cast weights, which neither Python nor the stable ABI
// reaches.
#ifndef PORTAFILTER_HOSTS_TORCH_CACHED_CAST_H_
#define PORTAFILTER_HOSTS_TORCH_CACHED_CAST_H_

#include "hosts/torch/stable_abi.h"

namespace portafilter::torch {

// Call it once PyTorch is loaded. It fails for one that lacks the function.
Status BindCachedCast();

// The tensor as autocast would give it to an operator: in bfloat16 or else in
// float16, and differentiable. Errors are thrown.
OwnedTensor CachedCast(const OwnedTensor& tensor, bool to_bfloat16);

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_CACHED_CAST_H_
