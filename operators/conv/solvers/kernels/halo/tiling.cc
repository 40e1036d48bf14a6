#include "operators/conv/solvers/kernels/halo/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace portafilter::halo {
namespace {

// The copy engine's.
constexpr int kMostBoxStride = 8;

int TilesAlong(const Layer::Axis& axis, int tile, bool follows_phase) {
  return CeilDiv(
      CeilDiv(axis.target + (follows_phase ? 0 : axis.shift), axis.phases),
      tile);
}

bool CutAxis(const Layer::Axis& axis, int index, Tiling& tiling) {
  const int tile = tiling.tile[index];
  const bool is_line = tiling.form == Form::kLine;
  tiling.tiles[index] = TilesAlong(axis, tile, tiling.follows_phase);
  const bool is_split =
      index < tiling.split_axes || axis.stride > 1 || (is_line && index < 2);
  tiling.boxes[index] = is_split ? axis.taps : 1;
  int& box = tiling.box[index];
  box = tile + (is_split ? 0 : (axis.taps - 1) * axis.dilation);
  if (axis.stride > kMostBoxStride) return false;
  if (!is_line || index < 2) return box * axis.stride <= kMostBoxSide;
  constexpr int kLongestLine = 2048;
  if (box > kLongestLine) return false;
  tiling.box_pieces =
      CeilDiv(box, kMostBoxSide / axis.stride / kFragmentSide * kFragmentSide);
  box = RoundUp(box, tiling.box_pieces * kFragmentSide);
  return true;
}

// It must be the outermost axis on which a box serves several taps.
bool FindPairedAxis(const Layer& layer, Tiling& tiling) {
  if (tiling.form != Form::kSquare) return false;
  const int a = layer.axes[0].taps > tiling.boxes[0] ? 0 : 1;
  tiling.paired_axis = a;
  return layer.axes[a].taps == kPairedTaps && layer.axes[a].dilation == 1 &&
         tiling.boxes[a] == 1 && tiling.tile[a] > (a == 0 ? 1 : kFragmentSide);
}

// Whether the kernel can run it, given enough shared memory.
bool Cut(const ConvRequest& request, const Layer& layer, Tiling& tiling) {
  const int columns = tiling.shape().columns;
  tiling.column_tiles = CeilDiv(layer.columns(), columns);
  int64_t jobs = int64_t{CeilDiv(layer.samples, tiling.tile_samples)} *
                 tiling.column_tiles;
  int64_t boxes = 1;
  int64_t taps = 1;
  for (int a = 0; a < 3; ++a) {
    if (!CutAxis(layer.axes[a], a, tiling)) return false;
    jobs *= tiling.tiles[a];
    boxes *= tiling.boxes[a];
    taps *= layer.axes[a].taps;
  }
  if (tiling.shape().paired && !FindPairedAxis(layer, tiling)) return false;
  if (layer.joins_frames && tiling.box[0] > 1) return false;
  if (layer.writes_planes && tiling.tile[2] < kPlanarRun) return false;
  if (taps / boxes > kMostTaps || jobs > INT32_MAX / 2 ||
      tiling.box_pixels() > kMostBoxBytes / tiling.row_bytes()) {
    return false;
  }
  tiling.jobs = static_cast<int>(jobs);
  tiling.box_stacks =
      static_cast<int>(taps / boxes) / tiling.shape().stacked_taps();
  ForEachBlock(layer, tiling.block_channels, [&](int, int, int steps) {
    ++tiling.blocks;
    tiling.box_steps += steps * tiling.box_stacks;
  });
  if (request.problem.statistics) {
    tiling.statistics_bytes = 2 * tiling.shape().statistics_bytes();
  }
  return tiling.blocks <= kMostBlocks &&
         boxes * tiling.box_steps * tiling.column_tiles * tiling.step_bytes() <=
             INT32_MAX;
}

void KeepQuicker(const ConvRequest& request, const Layer& layer, Tiling tiling,
                 std::optional<Tiling>& best) {
  tiling.clocks = EstimateClocks(request, layer, tiling);
  if (!best || tiling.clocks < best->clocks) best = tiling;
}

// Tries each way to share the memory out.
void FitStages(const ConvRequest& request, const Layer& layer, Tiling tiling,
               std::optional<Tiling>& best) {
  constexpr int kUsualStageBytes = 16 << 10;
  constexpr int kMostStreamedStages = 8;
  const int room =
      static_cast<int>(request.gpu.max_shared_bytes) - tiling.shared_bytes();
  const int multiprocessors = request.gpu.multiprocessors;
  const int block_steps =
      tiling.box_stacks *
      (tiling.box_steps == tiling.box_stacks * tiling.blocks ? 1 : 2);
  const int input_bytes = tiling.input_stage_bytes();

  // A block keeps its column tile if their number divides the grid.
  if (tiling.boxes == std::array{1, 1, 1} &&
      tiling.blocks <= kMostWeightStages &&
      tiling.column_tiles <= multiprocessors) {
    Tiling kept = tiling;
    kept.resident = true;
    kept.grid = std::min(
        kept.jobs, multiprocessors / kept.column_tiles * kept.column_tiles);
    kept.stage_steps = block_steps;
    kept.weight_stages = kept.blocks;
    kept.input_stages =
        std::min((room - kept.blocks * kept.weight_stage_bytes()) / input_bytes,
                 kMostInputStages);
    if (kept.input_stages >= 2) KeepQuicker(request, layer, kept, best);
  }

  tiling.grid = std::min(tiling.jobs, multiprocessors);
  const int most_steps = kUsualStageBytes / tiling.step_bytes();
  tiling.stage_steps = CeilDiv(block_steps, CeilDiv(block_steps, most_steps));
  for (int stages = 2; stages <= kMostInputStages; ++stages) {
    tiling.input_stages = stages;
    tiling.weight_stages =
        std::min((room - stages * input_bytes) / tiling.weight_stage_bytes(),
                 kMostStreamedStages);
    if (tiling.weight_stages < 2) break;
    KeepQuicker(request, layer, tiling, best);
  }
}

// Gives it the sides that leave the fewest boxes, and of those the widest.
void ChoosePackedTile(const Layer& layer, int outputs, Tiling& tiling) {
  const int bits = std::countr_zero(static_cast<unsigned>(outputs));
  std::array<std::array<double, 10>, 3> boxes;
  for (int a = 0; a < 3; ++a) {
    for (int log = 0; log <= bits; ++log) {
      const Layer::Axis& axis = layer.axes[a];
      const int tiles = TilesAlong(axis, 1 << log, tiling.follows_phase);
      boxes[a][log] = axis.stride << log > kMostBoxSide
                          ? INFINITY
                          : static_cast<double>(std::max<int64_t>(
                                BoxesAlong(axis, 1 << log, tiles), tiles));
    }
  }
  const int most_samples = layer.mixes_samples ? kMostBoxSide : 1;
  double least = INFINITY;
  tiling.tile = {1, 1, outputs};
  for (int w = bits; w >= 0; --w) {
    for (int h = bits - w; h >= 0; --h) {
      for (int d = layer.joins_frames ? 0 : bits - w - h; d >= 0; --d) {
        const int samples = outputs >> (w + h + d);
        const double count = boxes[0][d] * boxes[1][h] * boxes[2][w] *
                             CeilDiv(layer.samples, samples);
        if (samples > most_samples || count >= least) continue;
        least = count;
        tiling.tile = {1 << d, 1 << h, 1 << w};
        tiling.tile_samples = samples;
      }
    }
  }
}

std::optional<Tiling> QuickestForm(const ConvRequest& request,
                                   const Layer& layer, Tiling kind) {
  const int count = kind.shape().fragments * kind.warpgroups();
  const auto is_flat = [&](int a) {
    return layer.axes[a].target == 1 && layer.axes[a].shift == 0;
  };
  std::optional<Tiling> best;
  const auto consider = [&](Tiling tiling) {
    if (Cut(request, layer, tiling)) FitStages(request, layer, tiling, best);
  };
  kind.follows_phase = layer.phase_columns % kind.shape().columns == 0;
  const bool is_line = is_flat(0) && is_flat(1);
  kind.form = is_line ? Form::kLine : Form::kSquare;
  for (int depth = 1; depth <= (is_flat(0) ? 1 : count); depth *= 2) {
    for (int height = 1; height <= (is_line ? 1 : count / depth); height *= 2) {
      const int width = count / depth / height;
      kind.tile = {depth, kFragmentSide * height, kFragmentSide * width};
      if (is_line) kind.tile = {1, 1, kFragmentRows * width};
      for (kind.split_axes = 0; kind.split_axes <= 3; ++kind.split_axes) {
        if (kind.split_axes == 0 || layer.axes[kind.split_axes - 1].taps > 1) {
          consider(kind);
        }
      }
    }
  }
  // The steps before would run again for each tap.
  if (!HasSteps(request.problem.before) && !kind.shape().paired) {
    kind.form = Form::kPacked;
    kind.split_axes = 3;
    ChoosePackedTile(layer, count * kFragmentRows, kind);
    consider(kind);
  }
  return best;
}

bool HasUse(const SumShape& shape, const Layer& layer) {
  if (shape.paired && layer.axes[0].taps != kPairedTaps &&
      layer.axes[1].taps != kPairedTaps) {
    return false;
  }
  return shape.columns == kSumShapes.front().columns ||
         shape.columns < 2 * layer.columns();
}

}  // namespace

int64_t BoxesAlong(const Layer::Axis& axis, int tile, int tiles) {
  const int pitch = tile * axis.stride;
  int64_t met = 0;
  for (int tap = 0; tap < axis.taps; ++tap) {
    const int start = tap * axis.dilation - axis.pad;
    const int first = std::max(FloorDiv(axis.stride - 1 - start, pitch), 0);
    const int end =
        std::min(FloorDiv(axis.source - 1 - start, pitch) + 1, tiles);
    met += std::max(end - first, 0);
  }
  return met;
}

std::string Tiling::Name() const {
  return StrCat(form == Form::kPacked ? StrCat(tile_samples, "x") : "",
                StrJoin(tile, "x"), "n", shape().columns,
                shape().paired ? "p" : "", "c", block_channels, "s", split_axes,
                cooperative ? "t" : "a", resident ? "r" : "");
}

std::vector<Tiling> RankTilings(const ConvRequest& request,
                                const Layer& layer) {
  const bool has_wide_part = std::ranges::any_of(
      layer.parts,
      [](const InputPart& part) { return part.channels > kStepDepth; });
  std::vector<Tiling> tilings;
  for (int shape = 0; shape < std::ssize(kSumShapes); ++shape) {
    if (!HasUse(kSumShapes[shape], layer)) continue;
    for (const bool cooperative : {false, true}) {
      for (const int block : {2 * kStepDepth, kStepDepth}) {
        if (block > kStepDepth && !has_wide_part) continue;
        const auto best =
            QuickestForm(request, layer, {shape, cooperative, block});
        if (best) tilings.push_back(*best);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::clocks);
  return tilings;
}

}  // namespace portafilter::halo
