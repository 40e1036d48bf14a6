// Restates a problem in the one form that the kernel computes.
//
// A window slides over the `halo` tensor, and each of its outputs belongs to
// one position of the `center` tensor. A data pass writes the center, and a
// filter gradient correlates the two. Fprop has X as its halo. Dgrad has Y, and
// a mirrored filter; with a stride it falls into phases, each of which has some
// of the taps and some of the positions.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_MAPPING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_MAPPING_H_

#include <array>
#include <cstdint>

#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter::narrow_groups {

// A warp holds this many rows of sums. The number is odd, so that padding the
// rows can steer the next strip to any bank.
inline constexpr int kStripRows = 7;
// The channels of an mma's narrow side.
inline constexpr int kBlockChannels = 8;
// A pixel's share of one ldmatrix row.
inline constexpr int kChunkBytes = 16;

// Indexes of the two tensors, and of the axes.
enum Part { kHalo = 0, kCenter = 1, kNeither = 2 };
enum { kDepth = 0, kHeight = 1, kWidth = 2 };

// A dilated axis may fall into `dilation_phases` that have no dilation. Tap j
// of output u on dilation phase p reads the halo at
//   origin + p + u * advance[kHalo] + j * tap_step * step[kHalo]
// and belongs to the center at p + u * advance[kCenter].
struct Axis {
  int outputs = 1;  // Of one dilation phase and phase.
  int dilation_phases = 1;
  int origin = 0;
  std::array<int, 2> advance = {1, 1};
  std::array<int, 2> step = {1, 1};  // From a tile's entry to the next.
  int stride = 1;                    // In entries of the halo's tile.
  int tap_step = 1;                  // Likewise.

  // Tap j of phase q is the filter's q + first_tap + j * tap_delta, if that is
  // below `kernel`. The phase's center starts at q - phase_shift, and where
  // that is negative, one output later.
  int kernel = 1;
  int taps = 1;
  int first_tap = 0;
  int tap_delta = 1;
  int phases = 1;
  int phase_shift = 0;
};

// The widest access to a tensor's neighbouring channels.
enum class Access { kChunk, kWord, kElement };

// Strides are in elements.
struct TensorShape {
  int group_width = 1;
  int filter_stride = 1;  // In W, of this tensor's channel within its group.
  Access access = Access::kChunk;
  int channel_stride = 1;
  std::array<int, 3> size = {};
  std::array<int, 3> stride = {};
  int64_t sample_stride = 0;
};

struct Mapping {
  int phases() const {
    return axes[0].phases * axes[1].phases * axes[2].phases;
  }
  // Columns of `column_taps` taps that make up the window.
  int tap_columns() const {
    return axes[kDepth].taps * segments * axes[kWidth].taps;
  }

  int batch = 1;
  int groups = 1;
  int element_bytes = 2;
  bool planar = false;  // NCHW.
  std::array<Axis, 3> axes;
  std::array<TensorShape, 2> tensors;
  int filter_group_stride = 1;
  int filter_tap_stride = 1;
  // The taps above each other that share their loads: 1, 3, 5 or 7. The
  // window's height is padded to `segments` of them.
  int column_taps = 1;
  int segments = 1;

  Side halo_side = Side::kX;
  bool data_pass = false;
  bool wgrad = false;
  Part sums = kNeither;
};

// Unsupported, with the reason, for a problem outside the class.
StatusOr<Mapping> MapProblem(const ConvProblem& problem);

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_MAPPING_H_
