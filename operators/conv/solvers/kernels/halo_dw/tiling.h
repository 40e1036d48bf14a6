// How dW is cut into slices, and the positions that it sums over into tiles.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_TILING_H_

#include <algorithm>
#include <string>
#include <vector>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/boxes.h"

namespace portafilter::halo_dw {

// One wgmma has that many taps of a filter row side by side along N.
inline constexpr int kRowTaps = 3;
inline constexpr int kProductRows = 64;
// A step sums over two lines of that many positions.
inline constexpr int kLine = 8;
inline constexpr int kMostSteps = 32;
inline constexpr int kMultipliers = 3;  // Warpgroups.
inline constexpr int kSumsOfThread = 96;
inline constexpr int kMostProducts = 2 * kMultipliers;

// At index i of the sum, shift s reads X at x_first + i * stride +
// s * shift_pitch. Along the depth and the height a shift is a tap. Along the
// width it is kRowTaps of them, and column j reads dY at y_first + i + j *
// dilation, for the tap that is j before their last.
//
// A width of stride 2 has one shift, and a box of X for each phase. The first
// meets column 0 at tap 1. The second meets columns 0 and 1 at taps 2 and 0.
struct Axis {
  static Axis Of(const ConvGeometry& geometry, int index);

  // db sums dY at y_first + i + y_own(), and so needs that to reach all of it.
  int y_own() const { return std::clamp(-y_first, 0, y_halo); }
  bool Covers(int64_t size) const {
    return y_first <= 0 && y_first + y_own() + length >= size;
  }

  int length;  // Of the sum.
  int x_first, y_first;
  int shifts, shift_pitch;
  int y_halo;
  int stride = 1;
};

struct Tiling {
  // Tuning files store it.
  std::string Name() const;

  int columns() const { return kRowTaps * block_filters; }
  // With 32 channels, a product has two shifts along M.
  int products() const {
    return x_boxes * CeilDiv(Volume(shifts) * block_channels, kProductRows);
  }
  int steps() const { return Volume(tile) / (2 * kLine); }
  int x_bytes() const { return Volume(x_box) * 2 * block_channels; }
  int y_bytes() const { return Volume(y_box) * 2 * block_filters; }
  int x_pitch() const { return RoundUp(x_bytes(), kStageAlignment); }
  int y_start() const { return x_boxes * phases * x_pitch(); }

  // The choices. A block of threads sums one slice of dW, which has these.
  int block_channels;  // 32 or 64.
  int block_filters;   // Likewise.
  Sides shifts;
  // Blocks of channels. They fill the warpgroups where the shifts are few.
  int x_boxes = 1;
  // Its lines pair up along the height if that is even, and else the width.
  Sides tile = {};

  // What follows from them.
  int phases = 1;  // The width's stride.
  Sides x_box = {};
  Sides y_box = {};
  Sides tiles = {};  // Of a sample.
  int slices = 0;
  int parts = 0;  // The blocks that share a slice's tiles.
  RingMemory ring = {};
  double clocks = 0;  // An estimate, for one multiprocessor.
};

// The quickest first.
std::vector<Tiling> RankTilings(const ConvRequest& request);

}  // namespace portafilter::halo_dw

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_DW_TILING_H_
