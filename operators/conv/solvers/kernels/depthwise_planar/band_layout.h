// Turns a problem into a band, and cuts that into tiles.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_LAYOUT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_LAYOUT_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>

#include "core/cuda/warp.h"
#include "operators/conv/solvers/kernels/depthwise_planar/band.h"
#include "operators/conv/solvers/kernels/depthwise_planar/planar.h"

namespace portafilter::planar {

template <typename Function>
Point OfAxes(const ConvGeometry& g, const Function& function) {
  return {static_cast<int>(function(g.depth())),
          static_cast<int>(function(g.height())),
          static_cast<int>(function(g.width()))};
}

inline Volumes MakeVolumes(const ConvProblem& problem, Side side) {
  const ConvGeometry& g = problem.geometry;
  const Layout layout = problem.layout(side);
  const bool is_x = side == Side::kX;
  const Point spread = OfAxes(
      g, [&](const ConvAxis& a) { return is_x || a.out == 1 ? 1 : a.stride; });
  Volumes v = {};
  v.size = OfAxes(g, [&](const ConvAxis& a) { return is_x ? a.in : a.out; });
  v.channel_stride = static_cast<int>(layout.positions);
  v.volume_stride = static_cast<int>(layout.channels * layout.positions);
  v.layer_stride = v.size.row * v.size.column;
  v.row_stride = v.size.column;
  if (g.rank() < 3) {
    v.size.layer = static_cast<int>(g.batch);
    v.layer_stride = v.volume_stride;
  }
  v.channel_of_filter = Divisor(is_x ? g.group_filters() : 1);
  v.spreads = std::max({spread.layer, spread.row, spread.column}) > 1;
  v.layer_spread = Divisor(spread.layer);
  v.row_spread = Divisor(spread.row);
  v.column_spread = Divisor(spread.column);
  const int aligned =
      problem.alignment / static_cast<int>(SizeOf(problem.type));
  v.vector = v.spreads ? 1 : std::gcd(v.size.column, aligned);
  return v;
}

inline int StepsFor(int columns) {
  if (columns <= kStep + 1) return 2;
  return columns <= 2 * kStep + 1 ? 3 : 5;
}

inline Band MakeBand(const ConvProblem& problem, Side target) {
  const ConvGeometry& g = problem.geometry;
  Band band = {.source = MakeVolumes(problem, Opposite(target)),
               .target = MakeVolumes(problem, target)};
  band.volumes = g.rank() < 3 ? 1 : static_cast<int>(g.batch);
  band.flipped = target == Side::kX;
  band.extent = OfAxes(g, [&](const ConvAxis& a) {
    return band.flipped ? a.in : (a.out - 1) * a.stride + 1;
  });
  if (g.rank() < 3) band.extent.layer = static_cast<int>(g.batch);
  band.pad = OfAxes(g, [&](const ConvAxis& a) {
    return band.flipped ? a.reach() - 1 - a.pad : a.pad;
  });
  band.kernel = OfAxes(g, [](const ConvAxis& a) { return a.kernel; });
  band.taps = static_cast<int>(g.taps());
  band.layer_dilation = static_cast<int>(g.depth().dilation);
  band.row_dilation = Divisor(g.height().dilation);
  band.column_dilation = Divisor(g.width().dilation);
  band.rows = static_cast<int>(g.height().reach());

  // Copies of half the width cost less than a wider band.
  const auto reach = static_cast<int>(g.width().reach());
  const auto shift = [&](int vector) {
    return -band.pad.column & (vector - 1);
  };
  int& vector = band.source.vector;
  if (vector * SizeOf(problem.type) == kMaxAlignment &&
      StepsFor(reach + shift(vector / 2)) < StepsFor(reach + shift(vector))) {
    vector /= 2;
  }
  band.shift = shift(vector);
  band.pad.column += band.shift;
  band.columns = reach + band.shift;

  if (g.rank() == 1) {
    band.fold = 2 * kTaskColumns;
    if (band.columns > kChunkTaps + 1) {
      band.fold = kChunkTaps;
      band.rows = CeilDiv(band.columns, kChunkTaps);
      band.columns = kChunkTaps;
    }
    band.extent.row = CeilDiv(band.extent.column, band.fold);
    band.extent.column = band.source.row_stride = band.target.row_stride =
        band.fold;
  }
  band.steps = StepsFor(band.columns);
  band.chunks = std::max(1, CeilDiv(band.columns - 1, kChunkTaps));
  return band;
}

// The source that a tile reads, if the band has that many rows.
inline Point SourceSize(const Band& band, const Point& tile, int rows) {
  return {
      tile.layer + (band.kernel.layer - 1) * band.layer_dilation,
      tile.row + rows - 1,
      tile.column + (band.chunks - 1) * kChunkTaps + (band.steps - 1) * kStep};
}

// Shares out the copying of a box so that the busiest thread does least.
inline void AssignLanes(const Volumes& from, int element_bytes, int threads,
                        Box& box) {
  constexpr int kMostPasses = 8;
  constexpr int kColumnOverhead = 6;  // In copies.
  const int runs = box.size.column / std::max(from.vector, 4 / element_bytes);
  int least = std::numeric_limits<int>::max();
  for (int passes = 1; passes <= kMostPasses; ++passes) {
    const int columns = std::min(threads / 2, CeilDiv(runs, passes));
    if (passes > 1 && columns * from.vector * element_bytes < 128) break;
    const int rest = threads / columns;
    for (int layers = 1; layers <= box.size.layer; ++layers) {
      // Even, so that a thread's rows are equally far apart despite the skew.
      const int rows = rest / layers & ~1;
      if (layers > 1 && rows * columns < kWarpSize) break;
      if (rows == 0) break;
      const int cost = CeilDiv(runs, columns) *
                       CeilDiv(box.size.layer, layers) *
                       (CeilDiv(box.size.row, rows) + kColumnOverhead);
      if (cost >= least) continue;
      least = cost;
      box.column_lanes = Divisor(columns);
      box.row_lanes = Divisor(rows);
      box.layer_lanes = layers;
    }
  }
}

inline int64_t CountTiles(const Band& band, const Point& extent,
                          const Point& tile) {
  return int64_t{band.volumes} * CeilDiv(extent.layer, tile.layer) *
         CeilDiv(extent.row, tile.row) * CeilDiv(extent.column, tile.column);
}

inline Tiling MakeTiling(const Band& band, const Point& extent,
                         const Point& tile, int rows_per_line, int task_lines) {
  const int lines = tile.layer * tile.row / rows_per_line;
  return {tile,
          Divisor(CeilDiv(extent.column, tile.column)),
          Divisor(CeilDiv(extent.row, tile.row)),
          Divisor(CeilDiv(extent.layer, tile.layer)),
          static_cast<int>(CountTiles(band, extent, tile)),
          Divisor(tile.row / rows_per_line),
          Divisor(tile.column / kTaskColumns),
          lines,
          CeilDiv(lines, task_lines) * (tile.column / kTaskColumns)};
}

// The tile of least cost(tile) among those whose bytes(tile) are within
// `budget`. If there is none, the budget grows until there is.
template <typename Bytes, typename Cost>
Point ChooseTile(const Band& band, const Point& extent, int rows_per_line,
                 int64_t budget, const Bytes& bytes, const Cost& cost) {
  constexpr int kMostColumns = 6 * kTaskColumns;
  constexpr int kMostLayers = 64;
  const int all_rows = RoundUp(extent.row, rows_per_line);
  const int narrowest = band.fold != 0 ? band.fold : kTaskColumns;
  const int widest = std::min(kMostColumns, RoundUp(extent.column, narrowest));
  Point best = {1, std::min(all_rows, 16), narrowest};
  budget = std::max(budget, bytes(best));
  double least = cost(best);
  for (int columns = narrowest; columns <= widest; columns += kTaskColumns) {
    for (int most_rows = 16;; most_rows += most_rows < 128 ? 8 : 64) {
      Point tile = {1, std::min(most_rows, all_rows), columns};
      if (bytes(tile) > budget) break;
      const bool stacks = tile.row == all_rows || band.kernel.layer > 1;
      for (; tile.layer <= (stacks ? std::min(extent.layer, kMostLayers) : 1) &&
             bytes(tile) <= budget;
           ++tile.layer) {
        if (const double own = cost(tile); own < least) {
          least = own;
          best = tile;
        }
      }
      if (tile.row == all_rows) break;
    }
  }
  return best;
}

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_BAND_LAYOUT_H_
