#include "operators/conv/solvers/kernels/narrow_groups/tile_choice.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <optional>

#include "operators/conv/policy.h"

namespace portafilter::narrow_groups {
namespace {

constexpr size_t kCandidatesPerStageCount = 3;
// In multiples of the least slab.
constexpr std::array kSlabs = {1, 2, 4, 6, 8, 10, 12, 16};
constexpr int kMostSlabChannels = 128;
constexpr int kMostColumns = 128;
constexpr int kMostStrips = 8;

// What the parts of a tile's work cost, in clocks.
struct Weights {
  double warp;
  double tile;
  // A warp by itself keeps the pipes busy for one clock in so many.
  double stretch;
  double chunk_pipes, chunk_serial, chunk_memory;
  // With one stage: the wait, and the share of the memory's time in it.
  double wait, exposed_memory;
};

// Fitted on an H200 to up to 6 tilings for each of 101 problems, and scaled to
// an H100's bandwidth.
constexpr Weights kFitted = {8.5, 1100, 7.5, 0.25, 1.3, 0.35, 45, 0.65};
// Not fitted, and warier of memory. A search tries its favourites too.
constexpr Weights kCautious = {40, 300, 5, 0.3, 0.6, 1, 1500, 0.5};

// Clocks that one tile takes.
struct TileCost {
  double pipes = 0;   // Of a multiprocessor's shared memory and schedulers.
  double memory = 0;  // Of its share of the bandwidth.
  double serial = 0;  // Of its block, if that had the multiprocessor to itself.
};

void AddProducts(const Mapping& mapping, const Tiling& tiling,
                 const Weights& weights, TileCost& cost) {
  const auto add_jobs = [&](int jobs, double clocks) {
    cost.pipes += jobs * clocks;
    cost.serial +=
        weights.stretch * CeilDiv(jobs, tiling.config.warps) * clocks;
  };
  const int blocks = tiling.parts[kCenter].blocks;
  const int rows = kStripRows + mapping.column_taps - 1;
  if (mapping.data_pass) {
    add_jobs(tiling.units * blocks,
             30 + tiling.data_terms * (2 * rows + mapping.column_taps));
  }
  if (mapping.wgrad) {
    const int copies = tiling.gradient_copies;
    add_jobs(copies * blocks * CeilDiv(tiling.gradient_terms, 2),
             80 + CeilDiv(tiling.units * mapping.element_bytes / 2, copies) *
                      (4 * rows + 2 * kStripRows));
  }
}

// How much dearer a tile's bytes are for coming in short or misaligned runs.
double Fragmentation(const Mapping& mapping, const Tiling& tiling, Part part) {
  if (mapping.planar ? tiling.tiles_along[kWidth] == 1 : tiling.slabs == 1) {
    return 1;
  }
  const TileLayout& tile = tiling.parts[part];
  const int run = mapping.planar ? tile.extent[kWidth] * mapping.element_bytes
                                 : tile.chunks * kChunkBytes;
  const double wasted = 8 + (run % 32 == 0 ? 0 : 20) + (run % 64 == 0 ? 0 : 8) +
                        (run % 128 == 0 ? 0 : 4);
  return 1 + wasted / run;
}

void AddTransfers(const Mapping& mapping, const Tiling& tiling, Part part,
                  const Weights& weights, TileCost& cost) {
  const TileConfig& config = tiling.config;
  const TileLayout& tile = tiling.parts[part];
  const TensorShape& tensor = mapping.tensors[part];
  const bool both_ways = part == kCenter && mapping.wgrad && mapping.data_pass;
  double chunks = (both_ways ? 2 : 1) * tile.chunks * config.samples;
  double real_chunks =
      chunks * mapping.groups / tiling.slabs / config.slab_groups;
  for (int i = 0; i < 3; ++i) {
    chunks *= tile.extent[i];
    real_chunks *= std::min(tile.extent[i], tensor.size[i]);
  }
  if (tensor.access != Access::kChunk) chunks *= 2;
  cost.pipes += weights.chunk_pipes * chunks;
  cost.serial += weights.chunk_serial * chunks / config.warps;
  // Some of a halo comes from the cache.
  cost.memory += weights.chunk_memory * (part == kHalo ? 0.8 : 1) *
                 real_chunks * Fragmentation(mapping, tiling, part);
}

// For the whole problem. It only has to rank tilings.
double EstimateClocks(const Mapping& mapping, const Tiling& tiling,
                      const GpuInfo& gpu, const Weights& weights) {
  TileCost cost = {.pipes = weights.warp * tiling.config.warps,
                   .serial = weights.tile};
  AddProducts(mapping, tiling, weights, cost);
  AddTransfers(mapping, tiling, kHalo, weights, cost);
  AddTransfers(mapping, tiling, kCenter, weights, cost);
  if (tiling.config.stages == 1) {
    cost.serial += weights.wait + weights.exposed_memory * cost.memory;
  }
  const double sharing = 1.0 * tiling.slabs * mapping.phases() *
                         tiling.workers / gpu.multiprocessors;
  // The three overlap, but never fully.
  const double turn = std::hypot(std::ceil(sharing) * cost.pipes,
                                 sharing * cost.memory, cost.serial);
  const double tables = 0.05 * std::ceil(sharing) * tiling.tables.sums;
  return CeilDiv(tiling.tiles, tiling.workers) * turn + 0.5 * cost.serial +
         tables + 0.001 * tiling.workspace_bytes;
}

// Some sizes from about `least` to `most` that cut `total` evenly.
std::vector<int> EvenPieces(int total, int least, int most) {
  std::vector<int> sizes;
  for (int target = least; target <= most; target += CeilDiv(target, 3)) {
    const int size = CeilDiv(total, CeilDiv(total, target));
    if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
  }
  return sizes;
}

// Configs with only their samples, strips and columns set.
std::vector<TileConfig> TileShapes(const Mapping& mapping) {
  const int all_strips = CeilDiv(mapping.axes[kHeight].outputs, kStripRows);
  const int all_columns = mapping.axes[kWidth].outputs;
  std::vector<TileConfig> shapes;
  for (const int columns :
       EvenPieces(all_columns, kUnitColumns, kMostColumns)) {
    for (const int strips : EvenPieces(all_strips, 1, kMostStrips)) {
      const bool whole = strips == all_strips && columns == all_columns;
      for (const int samples : {1, 2, 4}) {
        if (samples > (whole ? mapping.batch : 1)) break;
        shapes.push_back(
            {.samples = samples, .strips = strips, .columns = columns});
      }
    }
  }
  return shapes;
}

struct Ranked {
  bool operator<(const Ranked& other) const { return clocks < other.clocks; }

  double clocks;  // By the weights that chose it.
  double fitted_clocks;
  TileConfig config;
};

std::optional<Ranked> BestOfKind(const Mapping& mapping, const GpuInfo& gpu,
                                 const std::vector<TileConfig>& shapes,
                                 const Weights& weights, TileConfig kind) {
  std::optional<Ranked> best;
  for (TileConfig config : shapes) {
    config.slab_groups = kind.slab_groups;
    config.stages = kind.stages;
    for (const int warps : {4, 6, 8, kMostWarps}) {
      config.warps = warps;
      const auto tiling = MakeTiling(mapping, config, gpu, kNoLimit);
      if (!tiling) break;
      const double clocks = EstimateClocks(mapping, *tiling, gpu, weights);
      if (best && clocks >= best->clocks) continue;
      best = {clocks, EstimateClocks(mapping, *tiling, gpu, kFitted), config};
    }
  }
  return best;
}

// Each has another slab.
std::vector<Ranked> Favourites(const Mapping& mapping, const GpuInfo& gpu,
                               const Weights& weights, int stages) {
  const std::vector<TileConfig> shapes = TileShapes(mapping);
  std::vector<Ranked> kinds;
  for (const int multiple : kSlabs) {
    const int groups = multiple * LeastSlabGroups(mapping);
    const auto best = BestOfKind(mapping, gpu, shapes, weights,
                                 {.slab_groups = groups, .stages = stages});
    if (best) kinds.push_back(*best);
    if (!best || groups >= mapping.groups ||
        groups * mapping.tensors[kCenter].group_width >= kMostSlabChannels) {
      break;
    }
  }
  std::stable_sort(kinds.begin(), kinds.end());
  kinds.resize(std::min(kinds.size(), kCandidatesPerStageCount));
  return kinds;
}

}  // namespace

TileConfig SmallestConfig(const Mapping& mapping) {
  return {.slab_groups = LeastSlabGroups(mapping),
          .columns = std::min(mapping.axes[kWidth].outputs, kUnitColumns),
          .warps = 4};
}

std::vector<TileConfig> ChooseConfigs(const Mapping& mapping,
                                      const GpuInfo& gpu) {
  std::vector<Ranked> chosen = Favourites(mapping, gpu, kFitted, 1);
  for (const int stages : {1, 2}) {
    std::ranges::copy(Favourites(mapping, gpu, kCautious, stages),
                      std::back_inserter(chosen));
  }
  std::ranges::stable_sort(chosen, {}, &Ranked::fitted_clocks);
  std::vector<TileConfig> configs;
  for (const Ranked& ranked : chosen) {
    if (std::ranges::count(configs, ranked.config) == 0) {
      configs.push_back(ranked.config);
    }
  }
  if (configs.empty()) configs.push_back(SmallestConfig(mapping));
  return configs;
}

}  // namespace portafilter::narrow_groups
