// The passes over one tile in shared memory. For kernel.cu.
//
// Groups lie along the diagonal of the filter's operand, with zeros between.
// A row of the halo is loaded once for all the taps of a column.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_PRODUCTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_PRODUCTS_H_

#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/narrow_groups/tables.h"

namespace portafilter::narrow_groups {

// The chunks of a block of channels.
template <typename T>
inline constexpr int kBlockChunks = sizeof(T) / 2;

// From a row of the halo to the one that the strip's next row reads.
__device__ __forceinline__ int HaloRowStep(const Task& task) {
  return task.mapping.axes[kHeight].stride * task.tiling.parts[kHalo].row_pitch;
}

// Adds one or both of a step's terms to a unit's sums. `pixel` is this lane's
// row of the matrices.
template <typename T, int kTaps, int kTerms>
__device__ __forceinline__ void AddTerms(const Task& task, SharedMemory shared,
                                         int pixel, const Step step,
                                         float (&sums)[kStripRows][4]) {
  uint32_t filter[kTaps][kTerms];
#pragma unroll
  for (int i = 0; i < kTaps; ++i) {
#pragma unroll
    for (int s = 0; s < kTerms; ++s) {
      filter[i][s] = shared.At<uint32_t>(0)[step.weights[s] + i];
    }
  }
#pragma unroll
  for (int row = 0; row < kStripRows + kTaps - 1; ++row) {
    uint32_t values[2 * kTerms];
    LoadMatrices<false>(
        values, shared.At<T>(pixel + step.offset + row * HaloRowStep(task)));
    RoundOperands<T>(values);
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      if (row >= i && row - i < kStripRows) {
        Mma<T, kTerms>(sums[row - i], values, filter[i]);
      }
    }
  }
}

template <typename T>
__device__ __forceinline__ void StoreUnit(const Task& task, SharedMemory shared,
                                          int center, const Pixel* pixels,
                                          const float (&sums)[kStripRows][4]) {
  const TileLayout& layout = task.tiling.parts[kCenter];
  const int channel = LaneIndex() % 4 * 2;
  center += channel / kPerVector<T> * layout.chunk_pitch +
            channel % kPerVector<T> * sizeof(T);
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const int pixel = pixels[LaneIndex() / 4 + 8 * h].center;
    if (pixel == Pixel::kSpare) continue;
#pragma unroll
    for (int row = 0; row < kStripRows; ++row) {
      const int to = center + pixel * kChunkBytes + row * layout.row_pitch;
      const float* pair = &sums[row][2 * h];
      if constexpr (sizeof(T) == 4) {
        *shared.At<float2>(to) = {pair[0], pair[1]};
      } else {
        *shared.At<uint32_t>(to) = PackPair<T>(pair[0], pair[1]);
      }
    }
  }
}

// The data pass, with its bias: an mma is 16 pixels by 8 of the center's
// channels, and sums over two terms.
template <typename T, int kTaps>
__device__ __forceinline__ void Convolve(const Task& task, SharedMemory shared,
                                         int halo, int center) {
  const Tiling& tiling = task.tiling;
  const int lane = LaneIndex();
  const int blocks = tiling.parts[kCenter].blocks;
#pragma unroll 1
  for (int job = WarpIndex(); job < tiling.units * blocks;
       job += tiling.config.warps) {
    const auto [unit, block] = task.blocks[kCenter].Divide(job);
    const Pixel* pixels =
        shared.At<Pixel>(tiling.tables.pixels) + unit * kUnitColumns;
    const int pixel = halo + pixels[lane % kUnitColumns].halo * kChunkBytes;
    const Step* steps = shared.At<Step>(tiling.tables.steps) +
                        block * task.data_pairs.value() * kWarpSize + lane;
    const float2 bias =
        shared.At<float2>(tiling.tables.bias)[block * 4 + lane % 4];
    float sums[kStripRows][4];
#pragma unroll
    for (auto& row : sums) {
      row[0] = row[2] = bias.x;
      row[1] = row[3] = bias.y;
    }
    int left = tiling.data_terms;
    // Only a tall column gains from a shallow mma for the odd term.
    if (sizeof(T) == 2 && kTaps > 3 && (left & 1) == 1) {
      AddTerms<T, kTaps, 1>(task, shared, pixel, steps[--left / 2 * kWarpSize],
                            sums);
    }
#pragma unroll 1
    for (; left > 0; left -= 2, steps += kWarpSize) {
      AddTerms<T, kTaps, 2>(task, shared, pixel, *steps, sums);
    }
    StoreUnit<T>(
        task, shared,
        center + block * kBlockChunks<T> * tiling.parts[kCenter].chunk_pitch,
        pixels, sums);
  }
}

// An mma that sums over pixels takes this many.
template <typename T>
inline constexpr int kPixelsPerMma = 32 / sizeof(T);

// Where ldmatrix cannot transpose, a lane loads channel g of a block by itself.
__device__ __forceinline__ int OwnChannelOffset(int chunk_pitch) {
  return LaneIndex() / 16 * chunk_pitch + LaneIndex() / 4 % 4 * sizeof(float);
}

// Loads a strip of one block as the mma's B, with pixels for rows. `top` is the
// block's start in the tile of kPart. Spare pixels are zero.
template <typename T, Part kPart>
__device__ __forceinline__ void LoadStrip(const Task& task, SharedMemory shared,
                                          int top, const Pixel* pixels,
                                          uint32_t (&strip)[kStripRows][2]) {
  const TileLayout& layout = task.tiling.parts[kPart];
  if constexpr (sizeof(T) == 4) top += OwnChannelOffset(layout.chunk_pitch);
#pragma unroll
  for (int s = 0; s < kBlockChunks<T>; ++s) {
    const Pixel pixel =
        pixels[sizeof(T) == 4 ? LaneIndex() % 4 * 2 + s : LaneIndex() % 16];
    const bool spare = pixel.center == Pixel::kSpare;
    const int first =
        spare
            ? 0
            : top + (kPart == kHalo ? pixel.halo : pixel.center) * kChunkBytes;
    const int step = spare ? 0 : layout.row_pitch;
#pragma unroll
    for (int row = 0; row < kStripRows; ++row) {
      if constexpr (sizeof(T) == 4) {
        strip[row][s] = *shared.At<uint32_t>(first + row * step);
      } else {
        LoadMatrices<true>(strip[row], shared.At<T>(first + row * step));
      }
    }
  }
}

// Adds one mma's worth of pixels to the sums of a pair of terms, whose tops in
// the halo are `terms`.
template <typename T, int kTaps>
__device__ __forceinline__ void CorrelateStrip(const Task& task,
                                               SharedMemory shared,
                                               const int (&terms)[2],
                                               int center, const Pixel* pixels,
                                               float (&sums)[kTaps][4]) {
  uint32_t strip[kStripRows][2];
  LoadStrip<T, kCenter>(task, shared, center, pixels, strip);
#pragma unroll
  for (auto& row : strip) RoundOperands<T>(row);
  const int lane = LaneIndex();
  int tops[4];
  if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      tops[i] = terms[i % 2] + pixels[lane % 4 * 2 + i / 2].halo * kChunkBytes +
                OwnChannelOffset(task.tiling.parts[kHalo].chunk_pitch);
    }
  } else {
    tops[0] = ((lane & 8) == 0 ? terms[0] : terms[1]) +
              pixels[lane % 8 + lane / 16 * 8].halo * kChunkBytes;
  }
  const int row_step = HaloRowStep(task);
#pragma unroll
  for (int row = 0; row < kStripRows + kTaps - 1; ++row) {
    uint32_t values[4];
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[i] = *shared.At<uint32_t>(tops[i] + row * row_step);
      }
    } else {
      LoadMatrices<true>(values, shared.At<T>(tops[0] + row * row_step));
    }
    RoundOperands<T>(values);
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      if (row >= i && row - i < kStripRows) {
        Mma<T, 2>(sums[i], values, strip[row - i]);
      }
    }
  }
}

// The filter gradient: an mma is two terms by 8 of the center's channels, and
// sums over pixels. Each slot of the table has one warp that adds to it.
template <typename T, int kTaps>
__device__ __forceinline__ void Correlate(const Task& task, SharedMemory shared,
                                          int halo, int center) {
  const Tiling& tiling = task.tiling;
  const int lane = LaneIndex();
  const int blocks = tiling.parts[kCenter].blocks;
  const int partners = task.halo_width.value();
  const int jobs =
      tiling.gradient_copies * blocks * task.gradient_pairs.value();
#pragma unroll 1
  for (int job = WarpIndex(); job < jobs; job += tiling.config.warps) {
    const auto [rest, index] = task.gradient_pairs.Divide(job);
    const auto [copy, block] = task.blocks[kCenter].Divide(rest);
    const TermPair pair = shared.At<TermPair>(tiling.tables.terms)[index];
    const int span_start = SpanStart(task, block);
    const int span =
        halo + span_start * kBlockChunks<T> * tiling.parts[kHalo].chunk_pitch;
    const int terms[2] = {span + pair.terms[0].offset,
                          span + pair.terms[1].offset};
    const int strip =
        center + block * kBlockChunks<T> * tiling.parts[kCenter].chunk_pitch;
    float sums[kTaps][4] = {};
#pragma unroll 1
    for (int pixel = copy * kPixelsPerMma<T>;
         pixel < tiling.units * kUnitColumns;
         pixel += tiling.gradient_copies * kPixelsPerMma<T>) {
      CorrelateStrip<T, kTaps>(task, shared, terms, strip,
                               shared.At<Pixel>(tiling.tables.pixels) + pixel,
                               sums);
    }
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const Term& term = pair.terms[e / 2];
      const int channel = block * kBlockChannels + lane % 4 * 2 + e % 2;
      const int partner = span_start * kBlockChannels + term.channel +
                          lane / 4 -
                          task.center_width.Quotient(channel) * partners;
      if (!Within(partner, partners)) continue;
      const int row =
          (copy * task.tap_columns + term.tap_column) * blocks + block;
      float* slot =
          shared.At<float>(tiling.tables.gradient) +
          (((row * 2 + e % 2) * partners + partner) * 4 + lane % 4) * kTaps;
#pragma unroll
      for (int i = 0; i < kTaps; ++i) slot[i] += sums[i][e];
    }
  }
}

// The bias gradient, of the tile's own pixels, which start at `top`.
template <typename T, Part kPart>
__device__ __forceinline__ void SumChannels(const Task& task,
                                            SharedMemory shared, int top) {
  const Tiling& tiling = task.tiling;
  const TileLayout& layout = tiling.parts[kPart];
  // From the last warp on, since those have the fewest other jobs.
#pragma unroll 1
  for (int job = tiling.config.warps - 1 - WarpIndex();
       job < tiling.sum_copies * layout.blocks; job += tiling.config.warps) {
    const auto [copy, block] = task.blocks[kPart].Divide(job);
    float sums[4] = {};
#pragma unroll 1
    for (int pixel = copy * kPixelsPerMma<T>;
         pixel < tiling.units * kUnitColumns;
         pixel += tiling.sum_copies * kPixelsPerMma<T>) {
      uint32_t strip[kStripRows][2];
      LoadStrip<T, kPart>(
          task, shared, top + block * kBlockChunks<T> * layout.chunk_pitch,
          shared.At<Pixel>(tiling.tables.pixels) + pixel, strip);
#pragma unroll
      for (const auto& row : strip) {
#pragma unroll
        for (int s = 0; s < 2; ++s) {
          if constexpr (sizeof(T) == 4) {
            sums[s] += __uint_as_float(row[s]);
          } else {
            T low;
            T high;
            low.bits = row[s];
            high.bits = row[s] >> 16;
            sums[s] += low;
            sums[s + 2] += high;
          }
        }
      }
    }
    float sum = sums[0] + sums[1] + sums[2] + sums[3];
    sum += __shfl_xor_sync(kAllLanes, sum, 1);
    sum += __shfl_xor_sync(kAllLanes, sum, 2);
    if (LaneIndex() % 4 == 0) {
      shared.At<float>(
          tiling.tables.sums)[job * kBlockChannels + LaneIndex() / 4] += sum;
    }
  }
}

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_PRODUCTS_H_
