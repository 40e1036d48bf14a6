// The plugin's runtime, with PyTorch's caching allocator for GPU memory.
#ifndef PORTAFILTER_HOSTS_TORCH_RUNTIME_H_
#define PORTAFILTER_HOSTS_TORCH_RUNTIME_H_

#include <portafilter.h>

namespace portafilter::torch {

// PyTorch allocates on its current device, for its current stream. So make an
// operator's device current, and give the plugin that stream. Null if there was
// no memory to make it, which every call that takes it then reports.
pf_runtime* Runtime();

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_RUNTIME_H_
