// A convolution between a thin tensor, of few channels, and a wide one.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_LAYER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_LAYER_H_

#include <cstdint>

#include "core/host_device.h"
#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter::few_channels {

// The window always slides over the thin tensor. Where that is Y, the stride is
// 1, and the two sides trade places under a flipped filter.
struct Layer {
  // As ConvAxis.
  struct Axis {
    PF_HOST_DEVICE int reach() const { return dilation * (kernel - 1) + 1; }

    int thin, wide, kernel, stride, dilation, pad;
  };

  // Unsupported unless one side is thin and a sample can be indexed by an int.
  static StatusOr<Layer> Of(const ConvProblem& problem);

  Side thin_side() const { return flipped ? Side::kY : Side::kX; }
  Side wide_side() const { return flipped ? Side::kX : Side::kY; }

  PF_HOST_DEVICE int FilterIndex(int filter, int channel, int tap) const {
    return filter * filter_stride + channel * channel_stride +
           (flipped ? taps - 1 - tap : tap) * tap_stride;
  }

  int64_t batch;
  int channels;  // Of the thin tensor.
  int filters;   // The wide tensor's channels.
  Axis depth, height, width;
  int thin_positions, wide_positions, taps;
  int filter_stride, channel_stride, tap_stride;  // In W.
  int value_bytes;
  bool planar;   // NCHW.
  bool aligned;  // Every tensor, to 16 bytes.
  bool flipped;
};

}  // namespace portafilter::few_channels

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_FEW_CHANNELS_LAYER_H_
