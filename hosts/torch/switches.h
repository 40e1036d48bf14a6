// PyTorch's settings for convolutions, which its stable ABI does not give.
#ifndef PORTAFILTER_HOSTS_TORCH_SWITCHES_H_
#define PORTAFILTER_HOSTS_TORCH_SWITCHES_H_

#include <compare>
#include <cstdint>

namespace portafilter::torch {

struct Switches {
  auto operator<=>(const Switches&) const = default;

  bool search = false;
  bool deterministic = false;
  bool tensor_cores = true;
  int64_t workspace_limit = -1;
};

// Asks Python, from any thread. The bits are those of _kernels.py.
using SwitchReader = void (*)(uint32_t* bits);

// Call it once PyTorch is loaded, and before any convolution.
void SetSwitchReader(SwitchReader reader);

void SetWorkspaceLimit(int64_t bytes);

// As they are now. Errors are thrown.
Switches ReadSwitches(bool for_float32);

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_SWITCHES_H_
