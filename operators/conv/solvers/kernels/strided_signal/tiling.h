// How dW is cut into slices, dX into tiles, and the rows of X into stretches.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TILING_H_

#include <optional>
#include <string>
#include <vector>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/boxes.h"

namespace portafilter::strided_signal {

// A pair is two neighbouring positions of X, one of each phase.
inline constexpr int kStride = 2;

// A slice of dW has that many channels and filters, at a few taps.
inline constexpr int kTileSide = 128;
inline constexpr int kMostTaps = 3;

// A row of a box: positions of X, filters of Y, or channels of W.
inline constexpr int kRowValues = 64;
inline constexpr int kRowBytes = 2 * kRowValues;
inline constexpr int kXBoxBytes = kTileSide * kRowBytes;
inline constexpr int kBoxPairs = kRowValues / kStride;

// A tile of dX has kTileSide channels of that many pairs. A stage has all taps
// of a few filters: a box of W for each tap and warpgroup, and then one of Y.
inline constexpr int kTilePairs = 192;
inline constexpr int kMostDataTaps = 4;
inline constexpr int kStageFilters = 32;
inline constexpr int kWBoxBytes = kStageFilters * kRowBytes;

// Of Y or dX.
struct DataTiling {
  int tile_channels = kTileSide;  // Of those that are written.
  int channel_tiles = 0;
  int row_tiles = 0;
  int tiles = 0;
  int stages = 0;  // Of a tile.
  int y_rows = 0;  // That the taps meet for one tile of dX.
  int grid = 0;
  RingMemory ring = {};
};

// Of dW.
struct FilterTiling {
  int y_box_bytes() const {
    return RoundUp(y_rows * kRowBytes, kStageAlignment);
  }

  int x_boxes = 0;  // A stage has a stretch of that many.
  int taps = 0;     // Of a slice.
  int y_rows = 0;   // That those taps meet for one stretch.
  int slices = 0;
  int row_stretches = 0;
  int stretches = 0;        // Of a slice, through the batch.
  int parts = 0;            // The blocks that share those.
  int multiprocessors = 0;  // That share the copy of Y.
  RingMemory ring = {};
};

// It has a part for each pass of the problem.
struct Tiling {
  // Tuning files store it.
  std::string Name() const {
    return filter ? StrCat("x", filter->x_boxes * kRowValues)
                  : StrCat("k", data.tile_channels);
  }

  DataTiling data = {};
  std::optional<FilterTiling> filter;
  double clocks = 0;  // An estimate, for one multiprocessor.
};

// Of Y, channels-last.
inline size_t BytesOfCopy(const ConvGeometry& g) {
  return 2 * g.batch * g.y_positions() * RoundUp(g.filters, kVectorChannels);
}

// For a stage of that many multiply-adds.
double StageClocks(int64_t multiply_adds, const RingMemory& ring);

// The quickest first.
std::vector<Tiling> RankTilings(const ConvRequest& request);

// In plan.cu.
StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling);

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_TILING_H_
