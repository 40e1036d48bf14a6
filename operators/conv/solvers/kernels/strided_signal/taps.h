// What the kernels share. A block is three warpgroups: one loads, and two
// multiply.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TAPS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TAPS_H_

#include "operators/conv/solvers/common/box_ring.h"
#include "operators/conv/solvers/kernels/strided_signal/tiling.h"

namespace portafilter::strided_signal {

inline constexpr int kThreads = 3 * kWarpgroupSize;
inline constexpr int kStepDepth = 16;

// At a tap, position p of Y meets that phase of pair p + Shift.
struct Taps {
  __device__ __forceinline__ int Shift(int tap) const {
    return (tap * dilation - pad) >> 1;
  }
  __device__ __forceinline__ int Phase(int tap) const {
    return (tap * dilation - pad) & 1;
  }

  int count, dilation, pad;
};

// Of a tensor with three axes.
inline BoxShape BoxIn(const std::array<int64_t, 3>& sizes,
                      const std::array<int, 3>& extents) {
  BoxShape shape = BoxShape::Dense({1, 1, 1, 1, 1},
                                   {extents[0], extents[1], extents[2], 1, 1});
  std::ranges::copy(sizes, shape.sizes.begin());
  return shape;
}

template <typename Load, typename Multiply>
__device__ __forceinline__ void RunWarpgroups(const SoleRing& memory,
                                              const Load& load,
                                              const Multiply& multiply) {
  const BoxRing ring = memory.Start(1, 2 * kWarpsInGroup);
  const int warp = UniformWarp();
  FollowEarlierKernel();
  if (warp < kWarpsInGroup) {
    LowerRegisterLimit<24>();
    if (warp == 0) load(ring);
  } else {
    RaiseRegisterLimit<240>();
    multiply(ring);
  }
}

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TAPS_H_
