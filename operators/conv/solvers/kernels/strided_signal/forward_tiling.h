// How Y is cut into tiles.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FORWARD_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FORWARD_TILING_H_

#include <vector>

#include "operators/conv/solvers/kernels/strided_signal/tiling.h"

namespace portafilter::strided_signal {

// A thread has a run of outputs, and each multiplying warp a box of X.
inline constexpr int kRun = 4;
inline constexpr int kTileBoxes = 8;
inline constexpr int kTileOutputs = kTileBoxes * kBoxPairs;
inline constexpr int kStageChannels = 32;
// A tile has kTileSide filters, or that many where the taps leave the
// registers.
inline constexpr int kWideFilters = 160;

// The one that halves a signal's length.
constexpr int CentringPad(int taps) { return (taps - 1) / 2; }

// A tile's first and last runs may need X from beyond its boxes. Then they are
// dropped, and the tiles overlap.
struct Margins {
  static constexpr Margins Of(int taps) {
    return {taps > 2 ? kRun : 0, taps > 3 ? kRun : 0};
  }

  constexpr int outputs() const { return kTileOutputs - before - after; }

  int before, after;
};

// The quickest first.
std::vector<Tiling> RankForwardTilings(const ConvRequest& request);

// In forward_plan.cu.
ConvPlan MakeForwardPlan(const ConvProblem& problem, const DataTiling& tiling);

}  // namespace portafilter::strided_signal

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_STRIDED_SIGNAL_FORWARD_TILING_H_
