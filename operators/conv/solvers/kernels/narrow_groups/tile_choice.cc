#include "operators/conv/solvers/kernels/narrow_groups/tile_choice.h"

#include <algorithm>
#include <array>
#include <cmath>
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

// Clocks that one tile takes.
struct TileCost {
  double pipes = 0;   // Of a multiprocessor's shared memory and schedulers.
  double memory = 0;  // Of its share of the bandwidth.
  double serial = 0;  // Of its block, if that had the multiprocessor to itself.
};

void AddProducts(const Mapping& mapping, const Tiling& tiling, TileCost& cost) {
  // A warp by itself keeps the pipes busy for one clock in so many.
  constexpr double kStretch = 5;
  const auto add_jobs = [&](int jobs, double clocks) {
    cost.pipes += jobs * clocks;
    cost.serial += kStretch * CeilDiv(jobs, tiling.config.warps) * clocks;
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
                  TileCost& cost) {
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
  cost.pipes += 0.3 * chunks;
  cost.serial += 0.6 * chunks / config.warps;
  // Some of a halo comes from the cache.
  cost.memory += (part == kHalo ? 0.8 : 1) * real_chunks *
                 Fragmentation(mapping, tiling, part);
}

// For the whole problem. It only has to rank tilings.
double EstimateClocks(const Mapping& mapping, const Tiling& tiling,
                      const GpuInfo& gpu) {
  TileCost cost = {.pipes = 40.0 * tiling.config.warps, .serial = 300};
  AddProducts(mapping, tiling, cost);
  AddTransfers(mapping, tiling, kHalo, cost);
  AddTransfers(mapping, tiling, kCenter, cost);
  if (tiling.config.stages == 1) cost.serial += 1500 + 0.5 * cost.memory;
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

  double clocks;
  TileConfig config;
};

std::optional<Ranked> BestOfKind(const Mapping& mapping, const GpuInfo& gpu,
                                 const std::vector<TileConfig>& shapes,
                                 int slab_groups, int stages) {
  std::optional<Ranked> best;
  for (TileConfig config : shapes) {
    config.slab_groups = slab_groups;
    config.stages = stages;
    for (const int warps : {4, 6, 8, kMostWarps}) {
      config.warps = warps;
      const auto tiling = MakeTiling(mapping, config, gpu, kNoLimit);
      if (!tiling) break;
      const Ranked ranked = {EstimateClocks(mapping, *tiling, gpu), config};
      if (!best || ranked < *best) best = ranked;
    }
  }
  return best;
}

}  // namespace

TileConfig SmallestConfig(const Mapping& mapping) {
  return {.slab_groups = LeastSlabGroups(mapping),
          .columns = std::min(mapping.axes[kWidth].outputs, kUnitColumns),
          .warps = 4};
}

std::vector<TileConfig> ChooseConfigs(const Mapping& mapping,
                                      const GpuInfo& gpu) {
  const std::vector<TileConfig> shapes = TileShapes(mapping);
  const int least = LeastSlabGroups(mapping);
  std::vector<Ranked> chosen;
  for (const int stages : {1, 2}) {
    std::vector<Ranked> kinds;
    for (const int multiple : kSlabs) {
      const int groups = multiple * least;
      const auto best = BestOfKind(mapping, gpu, shapes, groups, stages);
      if (best) kinds.push_back(*best);
      if (!best || groups >= mapping.groups ||
          groups * mapping.tensors[kCenter].group_width >= kMostSlabChannels) {
        break;
      }
    }
    std::stable_sort(kinds.begin(), kinds.end());
    kinds.resize(std::min(kinds.size(), kCandidatesPerStageCount));
    chosen.insert(chosen.end(), kinds.begin(), kinds.end());
  }
  std::stable_sort(chosen.begin(), chosen.end());
  std::vector<TileConfig> configs;
  configs.reserve(chosen.size());
  for (const Ranked& ranked : chosen) configs.push_back(ranked.config);
  if (configs.empty()) configs.push_back(SmallestConfig(mapping));
  return configs;
}

}  // namespace portafilter::narrow_groups
