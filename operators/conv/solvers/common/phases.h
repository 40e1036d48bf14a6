// Splits one axis of a strided data gradient into phases, each of which is a
// convolution at stride one with some of the taps.
//
// X is cut into macropixels of `count` positions. Phase p of macropixel i is
// position i * count + p - shift, and it depends on the `span` positions of Y
// from i + first on.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_PHASES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_PHASES_H_

#include <algorithm>

#include "core/host_device.h"
#include "operators/conv/geometry.h"

namespace portafilter {

struct StridePhases {
  // Macropixels start where windows do, which gives the shortest span.
  static StridePhases OfPaddedAxis(const ConvAxis& axis) {
    return {axis, axis.pad - FloorDiv(axis.pad, axis.stride) * axis.stride};
  }

  StridePhases() = default;
  // The axis's numbers must fit an int.
  StridePhases(const ConvAxis& axis, int64_t shift_of_x)
      : count(static_cast<int>(axis.stride)),
        shift(static_cast<int>(shift_of_x)),
        macropixels(static_cast<int>(CeilDiv(axis.in + shift, axis.stride))),
        pad(static_cast<int>(axis.pad - shift)),
        reach(static_cast<int>(axis.reach())),
        dilation(static_cast<int>(axis.dilation)),
        first(-FloorDiv(reach - 1 - pad, count)),
        span(std::max(FloorDiv(count - 1 + pad, count) - first + 1, 1)) {}

  // Of each phase. At stride one the dilation stays, and spreads them out.
  int taps() const { return count == 1 ? (reach - 1) / dilation + 1 : span; }

  // The filter's tap that joins a phase of macropixel i to position i + offset
  // of Y, or -1.
  PF_HOST_DEVICE int FilterTap(int phase, int offset) const {
    const int distance = phase + pad - offset * count;
    if (distance < 0 || distance >= reach) return -1;
    if (dilation == 1) return distance;
    return distance % dilation == 0 ? distance / dilation : -1;
  }

  int count, shift, macropixels;
  int pad;  // Before the first macropixel.
  int reach, dilation;
  int first, span;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_PHASES_H_
