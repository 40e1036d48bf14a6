// Random numbers without state, for kernels.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_HASH_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_HASH_H_

#include <cstdint>

#include "core/host_device.h"

namespace portafilter {

// SplitMix64.
PF_HOST_DEVICE inline uint64_t Scramble(uint64_t value) {
  value = (value + 1) * 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_HASH_H_
