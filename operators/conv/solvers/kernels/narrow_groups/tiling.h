// How a mapping is cut into tiles, and where things lie in shared memory.
//
// A block keeps one slab of groups and one phase, and works through its share
// of the tiles. A tile is stored as one image for each chunk of channels, so
// that any 8 neighbouring pixels make a matrix with no bank conflict.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILING_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/cuda/runtime.h"
#include "operators/conv/solvers/kernels/narrow_groups/mapping.h"

namespace portafilter::narrow_groups {

// The kernel's registers allow two blocks of this size on a multiprocessor.
inline constexpr int kMostWarps = 12;
inline constexpr int kResidentWarps = 2 * kMostWarps;
// A warp's unit of work is this many columns of strips.
inline constexpr int kUnitColumns = 16;

// A block locates the tiles of this many turns at a time.
inline constexpr int kLocatedTurns = 16;
// The sizes of the entries of some tables.
inline constexpr int kCornerBytes = 32;
inline constexpr int kStepBytes = 8;
inline constexpr int kTermBytes = 8;

// What a candidate chooses.
struct TileConfig {
  bool operator==(const TileConfig&) const = default;

  int slab_groups = 1;
  int samples = 1;
  int strips = 1;
  int columns = 1;
  int warps = 1;
  int stages = 1;  // With 2, a tile loads while the one before is computed.
};

std::string ToString(const TileConfig& config);
std::optional<TileConfig> ParseTileConfig(const std::string& text);

// The fewest groups that fill whole blocks of channels in both tensors.
int LeastSlabGroups(const Mapping& mapping);

// One tensor's tile. Pitches and offsets are in bytes.
struct TileLayout {
  int channels = 0;
  int blocks = 0;
  int chunks = 0;
  std::array<int, 3> extent = {};
  int row_pitch = 0;
  int plane_pitch = 0;
  int sample_pitch = 0;
  int chunk_pitch = 0;
  int offset = 0;
  int stage_pitch = 0;
};

// The tables that precede the tiles, as offsets in bytes. The filter's comes
// first. See tables.h.
struct TableLayout {
  int gradient = 0;
  int sums = 0;
  int bias = 0;
  int pixels = 0;
  int corners = 0;
  int steps = 0;
  int terms = 0;
};

struct Tiling {
  TileConfig config;
  std::array<TileLayout, 2> parts;
  TableLayout tables;
  int shared_bytes = 0;

  int units = 0;
  // How many of the halo's blocks feed one of the center's.
  int span = 0;
  // The 32-bit words that hold one group's weights for a channel and a tap.
  int filter_words = 0;
  // A term is half an mma's depth: a tap column with a chunk of the span, or
  // for the filter gradient with a block of it.
  int data_terms = 0;
  int gradient_terms = 0;
  // Warps that share out a tile's units each sum into a copy of the table.
  int gradient_copies = 0;
  int sum_copies = 0;

  std::array<int, 3> tiles_along = {};
  int tiles = 0;
  int slabs = 0;
  int resident_blocks = 0;
  int workers = 0;  // Blocks with the same slab and phase.
  // The workspace holds each worker's dW, then each worker's and phase's db.
  int64_t part_floats = 0;
  int64_t sum_floats = 0;
  size_t workspace_bytes = 0;
};

// Nothing if `config` does not fit the mapping or the GPU.
std::optional<Tiling> MakeTiling(const Mapping& mapping,
                                 const TileConfig& config, const GpuInfo& gpu,
                                 size_t workspace_limit);

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILING_H_
