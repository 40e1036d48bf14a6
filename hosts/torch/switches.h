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

// Each asks Python, from any thread. _kernels.py lists them in this order.
struct SwitchReaders {
  bool (*benchmark)() = nullptr;
  bool (*deterministic_cudnn)() = nullptr;
  bool (*deterministic_algorithms)() = nullptr;
  bool (*tf32)() = nullptr;
};

// Call it once PyTorch is loaded, and before any convolution.
void SetSwitchReaders(const SwitchReaders& readers);

void SetWorkspaceLimit(int64_t bytes);

// As they are now.
Switches ReadSwitches(bool for_float32);

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_SWITCHES_H_
