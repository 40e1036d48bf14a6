// The layer as two matrices with a row for each window, and how they are cut.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_TILING_H_

#include <string>
#include <vector>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/boxes.h"

namespace portafilter::patch_gradients {

// Both sides of every box, and so of every product's sums.
inline constexpr int kBlock = 64;
inline constexpr int kRowBytes = 2 * kBlock;
inline constexpr int kBlockBytes = kBlock * kRowBytes;
// The blocks of dW that two warpgroups hold.
inline constexpr int kMostProducts = 8;
// Of the target, in a slice that has statistics.
inline constexpr int kMostSummedBlocks = 4;

enum class Mode {
  kGradients,
  kNormGradients,  // With the steps on the way to a norm, and their statistics.
  kForward,        // A data pass alone, with statistics.
};

// The warpgroups that share the data pass.
PF_HOST_DEVICE constexpr int DataGroups(Mode mode) {
  return mode == Mode::kForward ? 3 : 1;
}

// The blocks through which all their results pass.
PF_HOST_DEVICE constexpr int ResultBuffers(Mode mode) {
  if (mode == Mode::kNormGradients) return 0;
  return mode == Mode::kGradients ? 2 : DataGroups(mode);
}

// The tensors of the target's shape that a stage may hold. It has the first
// few.
enum Image { kInputImage, kCorrelatedImage, kAddendImage, kMostImages };

struct Layer {
  // A window's values lie in `depth` x `height` runs, each dense.
  struct Matrix {
    int run_blocks() const { return CeilDiv(run, kBlock); }
    int blocks() const { return depth * height * run_blocks(); }
    int columns() const { return depth * height * run; }

    int run;
    int depth = 1;
    int height = 1;
  };

  // For a problem of the solver's class.
  static Layer Of(const ConvProblem& problem);

  // What the data pass reads, and what it writes.
  const Matrix& source() const { return writes_x ? y : x; }
  const Matrix& target() const { return writes_x ? x : y; }

  // The pairs of sums that one part leaves in the workspace.
  int64_t partial_statistics() const {
    return int64_t{DataGroups(mode)} * target().columns();
  }

  Matrix x, y;
  bool writes_x;
  Mode mode;
  int images;
  // Of the windows. Axes that can be are merged into the last or the first.
  int planes, height, width;
};

struct Tiling {
  // Tuning files store it.
  std::string Name() const { return StrCat("b", target_blocks); }

  // The choice: a slice has that many of the target's blocks, and all of the
  // source's.
  int target_blocks;

  // A tile is kBlock windows: that many along the width, in several planes.
  int tile_width = 0;
  int tiles = 0;
  int slices = 0;
  int parts = 0;  // The blocks of threads that share a slice's tiles.
  RingMemory ring = {};
  double clocks = 0;  // An estimate, for one multiprocessor.
};

// What one part leaves in the workspace of dW, and then of db.
size_t PartialGradientBytes(const ConvProblem& problem, const Layer& layer);

// The quickest first.
std::vector<Tiling> RankTilings(const ConvRequest& request);

// In plan.cu.
StatusOr<ConvPlan> MakePlan(const ConvProblem& problem, const Tiling& tiling);

}  // namespace portafilter::patch_gradients

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCH_GRADIENTS_TILING_H_
