// Visits a channels-last tensor so that a thread keeps its channels throughout.
// Their constants and sums then stay in its registers.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_SWEEP_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_SWEEP_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/host_device.h"
#include "core/status.h"
#include "operators/common/job.h"

namespace portafilter {

// A pass says what a sweep does. It has these members:
//   kChannels        How many adjacent ones a thread takes: its run.
//   kRowsInFlight    How many positions a thread loads before it uses any.
//   kSums            Whether it has Sums.
//   Begin(plane, at) Gives a thread's State. `plane` is sample * channels +
//                    channel, and `at` the first run that it will take.
//   Load(at)         Gives the Row of operands there. `at` counts runs.
//   Take(state, row, at)
//   Sums(state, c, count)  Two for channel c of the run, over its positions.

struct SumPair {
  double first;
  double second;
};

// The tensor is [samples, positions, channels], and not empty.
struct SweepShape {
  PF_HOST_DEVICE int64_t planes() const { return samples * channels; }

  // Threads share a plane's positions, and leave its sums in parts. This bounds
  // those at 2 MiB in all, or one for each plane.
  int64_t MostParts() const {
    constexpr int64_t kMostPairs = 1 << 17;
    constexpr int64_t kMostParts = 512;
    return std::clamp<int64_t>(kMostPairs / planes(), 1,
                               std::min(positions, kMostParts));
  }

  int64_t samples;
  int64_t positions;
  int64_t channels;
};

// Returns the number of parts. `pairs` becomes [planes, parts].
template <typename Pass>
StatusOr<int64_t> Sweep(const CpuBackend& /*backend*/, const SweepShape& shape,
                        const Pass& pass, SumPair* pairs) {
  static_assert(Pass::kChannels == 1);
  std::vector<typename Pass::State> states(shape.channels);
  int64_t at = 0;
  for (int64_t plane = 0; plane < shape.planes(); plane += shape.channels) {
    for (int64_t c = 0; c < shape.channels; ++c) {
      states[c] = pass.Begin(plane + c, at + c);
    }
    for (int64_t position = 0; position < shape.positions; ++position) {
      for (auto& state : states) {
        pass.Take(state, pass.Load(at), at);
        ++at;
      }
    }
    if constexpr (Pass::kSums) {
      for (int64_t c = 0; c < shape.channels; ++c) {
        pairs[plane + c] = pass.Sums(states[c], 0, shape.positions);
      }
    }
  }
  return 1;
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_SWEEP_H_
