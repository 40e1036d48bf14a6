#include "operators/conv/solvers/kernels/narrow_groups/tiling.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/strings.h"

namespace portafilter::narrow_groups {
namespace {

constexpr int kLargestSetting = 512;
constexpr int kChunksInBanks = 8;
// What CUDA keeps of a multiprocessor's shared memory for each block.
constexpr int kReservedBytes = 1024;
constexpr int kMostResidentBlocks = 12;

// The least number from `least` on that is `residue` modulo the banks.
int64_t PadToBank(int64_t least, int64_t residue) {
  return least + ((residue - least) & (kChunksInBanks - 1));
}

// Fills in the sizes, unless the tile is over `limit` bytes.
bool LayOut(const Mapping& mapping, const TileConfig& config, Part part,
            int64_t limit, TileLayout& tile) {
  const auto& [depth, height, width] = mapping.axes;
  tile.channels = config.slab_groups * mapping.tensors[part].group_width;
  tile.blocks = tile.channels / kBlockChannels;
  tile.chunks = tile.channels * mapping.element_bytes / kChunkBytes;
  tile.extent = {1, config.strips * kStripRows, config.columns};
  if (part == kHalo) {
    const int tall = mapping.segments * mapping.column_taps;
    tile.extent = {depth.taps,
                   (tile.extent[kHeight] - 1) * height.stride +
                       (tall - 1) * height.tap_step + 1,
                   (config.columns - 1) * width.stride +
                       (width.taps - 1) * width.tap_step + 1};
  }
  // A matrix may run from the end of one strip or sample into the next.
  int64_t row = tile.extent[kWidth];
  if (part == kHalo && config.strips > 1 &&
      config.columns % kChunksInBanks != 0) {
    const int64_t padded = PadToBank(row, -config.columns);
    if (8 * padded <= 9 * row) row = padded;
  }
  const int64_t plane = row * tile.extent[kHeight];
  if (plane > limit) return false;
  const int64_t sample =
      PadToBank(plane * tile.extent[kDepth], config.strips * config.columns);
  // Neighbouring threads copy the chunks of a pixel, and then the next pixel.
  int bank = tile.chunks % 2 == 1 ? tile.chunks : 1;
  if (!mapping.planar && (tile.chunks == 2 || tile.chunks == 4)) {
    bank = kChunksInBanks / tile.chunks;
  }
  const int64_t chunk = PadToBank(sample * config.samples, bank);
  if (chunk * tile.chunks * kChunkBytes > limit) return false;
  tile.row_pitch = row * kChunkBytes;
  tile.plane_pitch = plane * kChunkBytes;
  tile.sample_pitch = sample * kChunkBytes;
  tile.chunk_pitch = chunk * kChunkBytes;
  tile.stage_pitch = tile.chunk_pitch * tile.chunks;
  return true;
}

int SpanOf(const Mapping& mapping) {
  const int halo_width = mapping.tensors[kHalo].group_width;
  const int center_width = mapping.tensors[kCenter].group_width;
  int span = 1;
  // The pattern repeats after `center_width` blocks.
  for (int block = 0; block < center_width; ++block) {
    const int first_group = block * kBlockChannels / center_width;
    const int end_group = CeilDiv((block + 1) * kBlockChannels, center_width);
    span = std::max(span, CeilDiv(end_group * halo_width, kBlockChannels) -
                              first_group * halo_width / kBlockChannels);
  }
  return span;
}

void CountWork(const Mapping& mapping, Tiling& tiling) {
  const TileConfig& config = tiling.config;
  const int blocks = tiling.parts[kCenter].blocks;
  tiling.units =
      CeilDiv(config.samples * config.strips * config.columns, kUnitColumns);
  tiling.span = SpanOf(mapping);
  tiling.filter_words =
      CeilDiv(mapping.tensors[kHalo].group_width * mapping.element_bytes, 4);
  const int terms = mapping.tap_columns() * tiling.span;
  if (mapping.data_pass) tiling.data_terms = terms * mapping.element_bytes / 2;
  if (mapping.wgrad) {
    tiling.gradient_terms = terms;
    tiling.gradient_copies = std::clamp(
        config.warps / (blocks * CeilDiv(terms, 2)), 1, tiling.units);
  }
  if (mapping.sums != kNeither) {
    tiling.sum_copies = std::clamp(
        config.warps / tiling.parts[mapping.sums].blocks, 1, tiling.units);
  }
}

// Returns the bytes of shared memory. The offsets hold only if those fit.
int64_t LayOutSharedMemory(const Mapping& mapping, Tiling& tiling) {
  int64_t end = 0;
  const auto take = [&](int64_t words) {
    const auto offset = static_cast<int>(end);
    end += RoundUp(4 * words, kChunkBytes);
    return offset;
  };
  TileLayout& halo = tiling.parts[kHalo];
  TileLayout& center = tiling.parts[kCenter];
  const int64_t weights =
      int64_t{mapping.tap_columns()} * mapping.column_taps * center.channels;
  TableLayout& tables = tiling.tables;
  take(32 * mapping.column_taps +
       (mapping.data_pass ? weights * tiling.filter_words : 0));
  tables.gradient = take(weights * mapping.tensors[kHalo].group_width *
                         tiling.gradient_copies);
  tables.sums =
      take(tiling.sum_copies * std::max(halo.channels, center.channels));
  tables.bias = take(center.channels);
  tables.pixels = take(tiling.units * kUnitColumns);
  tables.corners = take((kLocatedTurns + 1) * 2 * kCornerBytes / 4);
  tables.steps = take(int64_t{center.blocks} * CeilDiv(tiling.data_terms, 2) *
                      32 * kStepBytes / 4);
  tables.terms = take(RoundUp(tiling.gradient_terms, 2) * kTermBytes / 4);
  // A center that is only written needs no second stage.
  const int stages = tiling.config.stages;
  halo.offset = take(halo.stage_pitch / 4 * stages);
  center.offset = take(center.stage_pitch / 4 * (mapping.wgrad ? stages : 1));
  if (!mapping.wgrad) center.stage_pitch = 0;
  return end;
}

bool ShareOutTiles(const Mapping& mapping, const GpuInfo& gpu,
                   size_t workspace_limit, Tiling& tiling) {
  const TileConfig& config = tiling.config;
  int64_t tiles = CeilDiv(mapping.batch, config.samples);
  for (int i = 0; i < 3; ++i) {
    const Axis& axis = mapping.axes[i];
    tiling.tiles_along[i] =
        axis.dilation_phases *
        CeilDiv(axis.outputs, tiling.parts[kCenter].extent[i]);
    tiles *= tiling.tiles_along[i];
    if (tiles > INT32_MAX / 2) return false;
  }
  tiling.tiles = tiles;
  tiling.slabs = CeilDiv(mapping.groups, config.slab_groups);
  tiling.resident_blocks =
      std::min<int>({kMostResidentBlocks, kResidentWarps / config.warps,
                     static_cast<int>((gpu.max_shared_bytes + kReservedBytes) /
                                      (tiling.shared_bytes + kReservedBytes))});
  int64_t workers = int64_t{tiling.resident_blocks} * gpu.multiprocessors /
                    tiling.slabs / mapping.phases();
  if (mapping.wgrad) {
    tiling.part_floats = mapping.groups * mapping.filter_group_stride;
  }
  if (mapping.sums != kNeither) {
    tiling.sum_floats =
        mapping.groups * mapping.tensors[mapping.sums].group_width;
  }
  const size_t worker_bytes =
      sizeof(float) *
      (tiling.part_floats + mapping.phases() * tiling.sum_floats);
  if (worker_bytes > 0) {
    workers = std::min<size_t>(workers, workspace_limit / worker_bytes);
  }
  // No more than finish in the same number of turns.
  tiling.workers =
      CeilDiv(tiles, CeilDiv(tiles, std::max<int64_t>(workers, 1)));
  tiling.workspace_bytes = tiling.workers * worker_bytes;
  return true;
}

}  // namespace

std::string ToString(const TileConfig& config) {
  return StrCat("g", config.slab_groups, "_n", config.samples, "_h",
                config.strips, "_w", config.columns, "_t", config.warps, "_s",
                config.stages);
}

std::optional<TileConfig> ParseTileConfig(const std::string& text) {
  TileConfig config;
  const std::array fields = {&config.slab_groups, &config.samples,
                             &config.strips,      &config.columns,
                             &config.warps,       &config.stages};
  const std::vector<std::string> pieces = StrSplit(text, '_');
  if (pieces.size() != fields.size()) return std::nullopt;
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::optional<int64_t> value = ParseInt(pieces[i].substr(1));
    if (!value || *value < 1 || *value > kLargestSetting) return std::nullopt;
    *fields[i] = *value;
  }
  if (ToString(config) != text) return std::nullopt;
  return config;
}

int LeastSlabGroups(const Mapping& mapping) {
  return kBlockChannels /
         std::gcd(kBlockChannels, std::gcd(mapping.tensors[0].group_width,
                                           mapping.tensors[1].group_width));
}

std::optional<Tiling> MakeTiling(const Mapping& mapping,
                                 const TileConfig& config, const GpuInfo& gpu,
                                 size_t workspace_limit) {
  if (config.warps > kMostWarps || config.stages > 2 ||
      config.slab_groups % LeastSlabGroups(mapping) != 0) {
    return std::nullopt;
  }
  Tiling tiling = {config};
  const int64_t limit = gpu.max_shared_bytes;
  for (const Part part : {kHalo, kCenter}) {
    if (!LayOut(mapping, config, part, limit, tiling.parts[part])) {
      return std::nullopt;
    }
  }
  CountWork(mapping, tiling);
  const int64_t shared_bytes = LayOutSharedMemory(mapping, tiling);
  if (shared_bytes > limit) return std::nullopt;
  tiling.shared_bytes = shared_bytes;
  if (!ShareOutTiles(mapping, gpu, workspace_limit, tiling)) {
    return std::nullopt;
  }
  return tiling;
}

}  // namespace portafilter::narrow_groups
