// How a layer is cut into tiles, and shared memory into stages.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_TILING_H_

#include <array>
#include <string>
#include <vector>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/boxes.h"
#include "operators/conv/solvers/kernels/halo/layer.h"

namespace portafilter::halo {

// A fragment is the 64 outputs of one wgmma.
inline constexpr int kFragmentRows = 64;
inline constexpr int kFragmentSide = 8;
inline constexpr int kMostFragments = 8;
// A step multiplies a stack of taps by that many channels. The stack is one
// tap, or for paired fragments all three along their axis.
inline constexpr int kStepDepth = 32;
inline constexpr int kPairedTaps = 3;
inline constexpr int kMostBoxBytes = 64 << 10;
inline constexpr int kMostBlocks = 128;
inline constexpr int kMostTaps = 64;  // That one box serves.
inline constexpr int kMostInputStages = 8;
inline constexpr int kMostWeightStages = 24;
inline constexpr int kBarrierBytes = 1024;

// What one warpgroup sums. There is a kernel for each. A wgmma of 256 columns
// would need more registers than a block of four warpgroups starts with.
struct SumShape {
  int fragments;
  int columns;
  // Two fragments that are one output apart share most of their rows, so one
  // wgmma of twice the columns serves both. That takes twice the registers.
  bool paired = false;

  constexpr int stacked_taps() const { return paired ? kPairedTaps : 1; }
  // The epilogue takes two fragments at a time.
  constexpr int fragment_sets() const { return (fragments + 1) / 2; }
  // For each warp and set, two floats for each column.
  constexpr int statistics_bytes() const {
    return 4 * fragment_sets() * columns * 8;
  }
};
inline constexpr auto kSumShapes = std::to_array<SumShape>(
    {{4, 32}, {4, 64}, {2, 64}, {2, 96}, {2, 128}, {1, 192}, {4, 32, true}});

// Which outputs make up a fragment.
enum class Form {
  kSquare,  // 8 by 8.
  kLine,
  // The next 64 of its tile, which may have any sides and span samples. So it
  // wastes least, but no box can have a halo.
  kPacked,
};

struct Tiling {
  // Tuning files store it.
  std::string Name() const;

  const SumShape& shape() const { return kSumShapes[shape_index]; }
  int warpgroups() const { return cooperative ? 2 : 1; }  // On one tile.
  // Whether a short phase leaves out that axis's first box.
  bool SkipsTap(const Layer& layer, int axis) const {
    return follows_phase && boxes[axis] > 1 &&
           layer.axes[axis].short_phases > 0;
  }
  bool SkipsTaps(const Layer& layer) const {
    return SkipsTap(layer, 0) || SkipsTap(layer, 1) || SkipsTap(layer, 2);
  }
  int box_pixels() const { return tile_samples * box[0] * box[1] * box[2]; }
  int row_bytes() const { return 2 * block_channels; }
  int step_bytes() const {
    return 2 * kStepDepth * shape().columns * shape().stacked_taps();
  }
  // Between the lines of a square fragment. Those of a pair may alternate.
  int line_step() const { return paired_axis == 1 ? 2 : 1; }
  int input_stage_bytes() const {
    return RoundUp(box_pixels() * row_bytes(), kStageAlignment);
  }
  int weight_stage_bytes() const { return stage_steps * step_bytes(); }
  int shared_bytes() const {
    return kStageAlignment + kBarrierBytes + statistics_bytes +
           input_stages * input_stage_bytes() +
           weight_stages * weight_stage_bytes();
  }

  // The choices.
  int shape_index;
  // Whether both warpgroups share each tile. Otherwise they take turns.
  bool cooperative;
  int block_channels;  // Of a box: 32 or 64.
  Form form;
  std::array<int, 3> tile;  // In outputs. Each side is a power of two.
  int tile_samples = 1;
  // On that many of the outer axes, each tap has a box of its own.
  int split_axes;

  // What follows from them.
  int paired_axis = -1;  // The depth or the height, for a shape that is paired.
  // Whether each column tile lies in one phase, so that it can start at its own
  // first output.
  bool follows_phase = false;
  std::array<int, 3> tiles = {};  // Of a sample.
  std::array<int, 3> box = {};    // In pixels.
  std::array<int, 3> boxes = {};  // For one tile and block of channels.
  int box_pieces = 1;             // A long line takes several copies.
  int box_stacks = 0;
  int blocks = 0;
  int box_steps = 0;  // Over all blocks.
  int column_tiles = 0;
  int jobs = 0;
  int grid = 0;
  int statistics_bytes = 0;
  // Whether a column tile's weights stay in shared memory.
  bool resident = false;
  int stage_steps = 0;
  int input_stages = 0;
  int weight_stages = 0;
  double clocks = 0;  // An estimate.
};

// The quickest first, and none that differs from a quicker one only in its
// tile's form.
std::vector<Tiling> RankTilings(const ConvRequest& request, const Layer& layer);

// The estimate, for a tiling that has all else.
double EstimateClocks(const ConvRequest& request, const Layer& layer,
                      const Tiling& tiling);

// Of all the tiles along an axis on which each tap has a box: how many of those
// meet the source.
int64_t BoxesAlong(const Layer::Axis& axis, int tile, int tiles);

// Calls visit(part, first channel in it, steps for each tap) for each block.
template <typename Visit>
void ForEachBlock(const Layer& layer, int block_channels, const Visit& visit) {
  const int64_t parts = layer.joins_frames ? 1 : std::ssize(layer.parts);
  for (int part = 0; part < parts; ++part) {
    const auto channels = static_cast<int>(layer.parts[part].channels);
    for (int first = 0; first < channels; first += block_channels) {
      visit(part, first,
            CeilDiv(std::min(channels - first, block_channels), kStepDepth));
    }
  }
}

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_TILING_H_
