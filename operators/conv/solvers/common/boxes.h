// The sizes of what Hopper's copy engine moves, and of the rings of stages in
// shared memory that hold it.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOXES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOXES_H_

#include <algorithm>
#include <array>

#include "core/cuda/runtime.h"
#include "core/host_device.h"

namespace portafilter {

inline constexpr int kMostBoxSide = 256;
inline constexpr int kVectorChannels = 8;  // In 16 bytes.
inline constexpr int kStageAlignment = 1024;
inline constexpr int kStageBarrierBytes = 24;

// The depth, height and width.
using Sides = std::array<int, 3>;

inline int Volume(const Sides& sides) { return sides[0] * sides[1] * sides[2]; }

inline Sides PlaceIn(const Sides& sides, int index) {
  return {index / sides[2] / sides[1], index / sides[2] % sides[1],
          index % sides[2]};
}

// The side of the fewest equal pieces that have at most `most`.
inline int EvenSide(int length, int most, int unit = 1) {
  return RoundUp(CeilDiv(length, CeilDiv(length, most)), unit);
}

// The shared memory of a kernel with one ring: the stages, then its other
// bytes, and then the barriers.
struct RingMemory {
  static constexpr int kMostStages = 8;
  static constexpr int kOverhead =
      kStageAlignment + kMostStages * kStageBarrierBytes;

  // As many stages as fit, which may be none.
  static RingMemory Fit(const GpuInfo& gpu, int stage_bytes, int other_bytes) {
    const int room =
        static_cast<int>(gpu.max_shared_bytes) - kOverhead - other_bytes;
    return {std::min(room / stage_bytes, kMostStages), stage_bytes,
            other_bytes};
  }

  size_t bytes() const {
    return kOverhead + stages * stage_bytes + other_bytes;
  }

  int stages;
  int stage_bytes;  // A multiple of kStageAlignment.
  int other_bytes;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOXES_H_
