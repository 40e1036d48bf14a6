// Every pass in one form, and how it is cut into tiles. A window slides over
// the `halo` tensor, and each of its places is a position of the `center` one.
// A data pass writes the center, and dW correlates the two.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_TILING_H_

#include <string>
#include <vector>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/boxes.h"

namespace portafilter::halo_groups {

// A warp takes a unit at a time: that many strips of one column.
inline constexpr int kStripRows = 7;
inline constexpr int kUnitStrips = 16;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kMostSpan = 4;

struct Layer {
  // Tap t of the center's position i reads the halo at i + t - reach_back.
  struct Axis {
    int center, halo, reach_back;
  };

  // For a problem of the solver's class.
  static Layer Of(const ConvProblem& problem);

  // Whether one tap reads all of the halo tensor.
  bool CenterCoversHalo() const;
  // The vectors of channels that one group has, rounded up.
  int span() const { return CeilDiv(group_width, kVectorChannels); }

  Side halo;  // The filter is flipped if that is Y.
  Axis rows, columns;
  int samples, channels, group_width, taps;
};

struct Tiling {
  // Tuning files store it.
  std::string Name() const;

  int rows() const { return strips * kStripRows; }
  int units() const { return CeilDiv(samples * strips * columns, kUnitStrips); }
  int row_bytes() const { return 2 * channels; }
  // The warps that have the same vector of channels.
  int shares() const { return kMultiplyingWarps * kVectorChannels / channels; }
  int center_bytes() const { return samples * rows() * columns * row_bytes(); }
  int halo_bytes(int taps) const {
    return samples * (rows() + taps - 1) * (columns + taps - 1) * row_bytes();
  }

  // The choices.
  int channels;  // Of a slab: 32 or 64.
  int samples, strips, columns;

  // What follows from them.
  int tiles_down = 0;
  int tiles_across = 0;
  int tiles = 0;
  int slabs = 0;
  int parts = 0;  // The blocks that share a slab's tiles.
  RingMemory ring = {};
  double clocks = 0;  // An estimate, for one multiprocessor.
};

// The quickest first.
std::vector<Tiling> RankTilings(const ConvRequest& request);

// In plan.cu.
StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling);

}  // namespace portafilter::halo_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_TILING_H_
