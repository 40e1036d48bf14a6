#include "operators/conv/solvers/kernels/halo/tiling.h"

#include <algorithm>
#include <optional>

namespace portafilter::halo {
namespace {

// The copy engine's.
constexpr int kMostBoxSide = 256;
constexpr int kMostBoxStride = 8;

bool CutAxis(const Layer::Axis& axis, int index, Tiling& tiling) {
  const int side = tiling.is_line ? (index == 2 ? kFragmentRows : 1)
                                  : (index == 0 ? 1 : kFragmentSide);
  const int tile = tiling.tile[index] = tiling.fragments[index] * side;
  const int outputs = CeilDiv(
      axis.target + (tiling.follows_phase ? 0 : axis.shift), axis.phases);
  tiling.tiles[index] = CeilDiv(outputs, tile);
  const bool is_split = index < tiling.split_axes || axis.stride > 1 ||
                        (tiling.is_line && index < 2);
  tiling.boxes[index] = is_split ? axis.taps : 1;
  int& box = tiling.box[index];
  box = tile + (is_split ? 0 : (axis.taps - 1) * axis.dilation);
  if (axis.stride > kMostBoxStride) return false;
  if (!tiling.is_line || index < 2) return box * axis.stride <= kMostBoxSide;
  constexpr int kLongestLine = 2048;
  if (box > kLongestLine) return false;
  tiling.box_pieces =
      CeilDiv(box, kMostBoxSide / axis.stride / kFragmentSide * kFragmentSide);
  box = RoundUp(box, tiling.box_pieces * kFragmentSide);
  return true;
}

// Whether the kernel can run it, given enough shared memory.
bool Cut(const ConvRequest& request, const Layer& layer, Tiling& tiling) {
  const int columns = tiling.shape().columns;
  tiling.follows_phase = layer.phase_columns % columns == 0;
  tiling.column_tiles = CeilDiv(layer.columns(), columns);
  int64_t jobs = int64_t{layer.samples} * tiling.column_tiles;
  int64_t boxes = 1;
  int64_t taps = 1;
  for (int a = 0; a < 3; ++a) {
    if (!CutAxis(layer.axes[a], a, tiling)) return false;
    jobs *= tiling.tiles[a];
    boxes *= tiling.boxes[a];
    taps *= layer.axes[a].taps;
  }
  if (taps / boxes > kMostTaps || jobs > INT32_MAX / 2 ||
      tiling.box_pixels() > kMostBoxBytes / tiling.row_bytes()) {
    return false;
  }
  tiling.jobs = static_cast<int>(jobs);
  tiling.box_taps = static_cast<int>(taps / boxes);
  ForEachBlock(layer, tiling.block_channels, [&](int, int, int steps) {
    ++tiling.blocks;
    tiling.box_steps += steps * tiling.box_taps;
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
      tiling.box_taps *
      (tiling.box_steps == tiling.box_taps * tiling.blocks ? 1 : 2);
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

std::optional<Tiling> QuickestForm(const ConvRequest& request,
                                   const Layer& layer, const Tiling& kind) {
  const int count = kind.shape().fragments * kind.warpgroups();
  const auto is_flat = [&](int a) {
    return layer.axes[a].target == 1 && layer.axes[a].shift == 0;
  };
  std::optional<Tiling> best;
  Tiling form = kind;
  form.is_line = is_flat(0) && is_flat(1);
  for (int depth = 1; depth <= (is_flat(0) ? 1 : count); depth *= 2) {
    for (int height = 1; height <= (form.is_line ? 1 : count / depth);
         height *= 2) {
      form.fragments = {depth, height, count / depth / height};
      for (form.split_axes = 0; form.split_axes <= 3; ++form.split_axes) {
        if (form.split_axes > 0 && layer.axes[form.split_axes - 1].taps == 1) {
          continue;
        }
        Tiling tiling = form;
        if (Cut(request, layer, tiling))
          FitStages(request, layer, tiling, best);
      }
    }
  }
  return best;
}

}  // namespace

std::string Tiling::Name() const {
  return StrCat(StrJoin(tile, "x"), "n", shape().columns, "c", block_channels,
                "s", split_axes, cooperative ? "t" : "a", resident ? "r" : "");
}

std::vector<Tiling> RankTilings(const ConvRequest& request,
                                const Layer& layer) {
  const bool has_wide_part = std::ranges::any_of(
      layer.parts,
      [](const InputPart& part) { return part.channels > kStepDepth; });
  std::vector<Tiling> tilings;
  for (int shape = 0; shape < std::ssize(kSumShapes); ++shape) {
    if (shape > 0 && kSumShapes[shape].columns >= 2 * layer.columns()) continue;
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
