// The sizes of a convolution, in terms that Conv and ConvTranspose share.
//
// Three tensors take part. X is the one that the window slides over, W the
// filter, and Y has one position for each place of the window:
//   Y[n, k, o] = sum over c, t of W[k, c, t] * X[n, c, o*stride + t*dilation -
//   pad]
// where c runs over the channels of k's group, and X is zero outside its
// bounds. Conv reads X and writes Y; ConvTranspose reads Y and writes X.
#ifndef PORTAFILTER_OPERATORS_CONV_GEOMETRY_H_
#define PORTAFILTER_OPERATORS_CONV_GEOMETRY_H_

#include <array>
#include <cstdint>

#include "core/host_device.h"
#include "operators/common/order.h"

namespace portafilter {

// Any `in`, `out` and `pad` go together: the tail pad is whatever they imply. A
// negative pad crops, and positions of X that no window covers are allowed.
struct ConvAxis {
  PF_HOST_DEVICE int64_t reach() const { return dilation * (kernel - 1) + 1; }
  // The least tail pad that gives `out` outputs. May be negative.
  PF_HOST_DEVICE int64_t tail() const {
    return (out - 1) * stride + reach() - in - pad;
  }
  // The position in X of tap `t` of output `o`. May be out of bounds.
  PF_HOST_DEVICE int64_t source(int64_t o, int64_t t) const {
    return o * stride + t * dilation - pad;
  }
  bool operator==(const ConvAxis&) const = default;

  int64_t in = 1;   // X's size.
  int64_t out = 1;  // Y's size.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // At the head.
};

struct ConvGeometry {
  PF_HOST_DEVICE const ConvAxis& depth() const { return axes[0]; }
  PF_HOST_DEVICE const ConvAxis& height() const { return axes[1]; }
  PF_HOST_DEVICE const ConvAxis& width() const { return axes[2]; }

  PF_HOST_DEVICE int64_t group_channels() const { return channels / groups; }
  PF_HOST_DEVICE int64_t group_filters() const { return filters / groups; }

  PF_HOST_DEVICE int64_t x_positions() const {
    return axes[0].in * axes[1].in * axes[2].in;
  }
  PF_HOST_DEVICE int64_t y_positions() const {
    return axes[0].out * axes[1].out * axes[2].out;
  }
  PF_HOST_DEVICE int64_t taps() const {
    return axes[0].kernel * axes[1].kernel * axes[2].kernel;
  }

  PF_HOST_DEVICE int64_t x_size() const {
    return batch * channels * x_positions();
  }
  PF_HOST_DEVICE int64_t y_size() const {
    return batch * filters * y_positions();
  }
  PF_HOST_DEVICE int64_t w_size() const {
    return filters * group_channels() * taps();
  }

  bool empty() const { return x_size() == 0 || y_size() == 0; }
  // Whether each position of Y reads just the same position of X.
  bool is_pointwise() const {
    for (const ConvAxis& axis : axes) {
      if (axis != ConvAxis{.in = axis.in, .out = axis.in}) return false;
    }
    return true;
  }
  // How many of the last axes matter, at least one.
  int rank() const {
    if (axes[0] != ConvAxis()) return 3;
    return axes[1] != ConvAxis() ? 2 : 1;
  }
  bool operator==(const ConvGeometry&) const = default;

  int64_t batch = 1;
  int64_t channels = 1;  // Of X.
  int64_t filters = 1;   // Y's channels.
  int64_t groups = 1;
  // Always three. 1D and 2D problems leave the first ones at their defaults.
  std::array<ConvAxis, 3> axes;
};

// Addresses a dense tensor of (sample, channel, position), where position runs
// over all spatial axes. For W these are (filter, channel of the group, tap).
struct Layout {
  struct Coordinates {
    int64_t sample;
    int64_t channel;
    int64_t position;
  };

  PF_HOST_DEVICE int64_t channel_stride() const {
    return order == Order::kNchw ? positions : 1;
  }
  PF_HOST_DEVICE int64_t position_stride() const {
    return order == Order::kNchw ? 1 : channels;
  }
  PF_HOST_DEVICE int64_t Index(int64_t sample, int64_t channel,
                               int64_t position) const {
    return sample * channels * positions + channel * channel_stride() +
           position * position_stride();
  }
  PF_HOST_DEVICE Coordinates Locate(int64_t index) const {
    return {index / (channels * positions), index / channel_stride() % channels,
            index / position_stride() % positions};
  }

  Order order;
  int64_t channels;
  int64_t positions;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_GEOMETRY_H_
