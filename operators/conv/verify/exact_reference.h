// The right results for ExactData, in integers, by code that no solver shares.
#ifndef PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_REFERENCE_H_
#define PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_REFERENCE_H_

#include <cuda_runtime.h>

#include <cstdint>

#include "core/cuda/warp.h"
#include "operators/conv/verify/exact_data.h"

namespace portafilter {

// Shares the values of X or Y out, a chunk to a thread, in the order of memory.
class ChunkGrid {
 public:
  struct Place {
    int64_t sample;
    int64_t position;  // In the sample.
    int64_t chunk;
  };

  __host__ __device__ ChunkGrid(const ConvProblem& problem, Side side)
      : layout_(problem.layout(side)), batch_(problem.geometry.batch) {}

  __host__ __device__ const Layout& layout() const { return layout_; }
  __host__ __device__ int64_t chunks() const {
    return CeilDiv(layout_.channels, kChunkChannels);
  }
  __host__ __device__ int64_t positions() const {
    return batch_ * layout_.positions;
  }
  int64_t count() const { return positions() * chunks(); }

  __device__ Place Locate(int64_t index) const {
    const bool planar = layout_.order == Order::kNchw;
    const int64_t inner = planar ? layout_.positions : chunks();
    const int64_t middle = planar ? chunks() : layout_.positions;
    const int64_t row = index / inner;
    const int64_t sample = row / middle;
    const int64_t in_row = index - row * inner;
    const int64_t in_sample = row - sample * middle;
    return planar ? Place{sample, in_row, in_sample}
                  : Place{sample, in_sample, in_row};
  }

  // Calls body(i, channel, index in memory) for each channel of the chunk.
  template <typename Body>
  __device__ void ForEachChannel(const Place& place, const Body& body) const {
    const int64_t first = place.chunk * kChunkChannels;
    const int64_t start = layout_.Index(place.sample, first, place.position);
#pragma unroll
    for (int i = 0; i < kChunkChannels; ++i) {
      if (first + i < layout_.channels) {
        body(i, first + i, start + i * layout_.channel_stride());
      }
    }
  }

 private:
  Layout layout_;
  int64_t batch_;
};

// Its tables are by tap and by channel of the unfactored side.
struct ExactReference {
  __host__ __device__ int64_t chunks() const {
    return ChunkGrid(problem, data.unfactored()).chunks();
  }
  __host__ __device__ int64_t table_chunks() const {
    return problem.geometry.taps() * chunks();
  }

  // Calls body(channel read, weight) for a tap and a written channel.
  template <typename Body>
  __device__ void ForEachWeight(int64_t tap, int64_t channel,
                                const Body& body) const {
    const ConvGeometry& g = problem.geometry;
    const bool fprop = problem.fprop();
    if (channel >= (fprop ? g.filters : g.channels)) return;
    const int64_t own = fprop ? g.group_filters() : g.group_channels();
    const int64_t others = fprop ? g.group_channels() : g.group_filters();
    const int64_t first = channel / own * others;
    const int64_t in_group = channel % own;
    const Layout filter = problem.filter_layout();
    for (int64_t i = 0; i < others; ++i) {
      body(first + i,
           data.Filter(fprop ? filter.Index(channel, i, tap)
                             : filter.Index(first + i, in_group, tap)));
    }
  }

  // The sums of the data pass. Returns whether they have any term.
  __device__ bool Convolve(const ChunkGrid::Place& place, Chunk& sums) const {
    sums = {};
    return ForEachTerm(place, [&](int64_t tap, int factor) {
      const Chunk weight = *static_cast<const Chunk*>(__builtin_assume_aligned(
          folded_filter + tap * chunks() + place.chunk, 16));
#pragma unroll
      for (int i = 0; i < kChunkChannels; ++i) sums[i] += factor * weight[i];
    });
  }

  // Calls body(tap, the factor of the position that it reads) for a written
  // position. Returns whether there was any.
  template <typename Body>
  __device__ bool ForEachTerm(const ChunkGrid::Place& place,
                              const Body& body) const {
    const auto& [d, h, w] = problem.geometry.axes;
    const auto size = [&](const ConvAxis& axis, bool written) {
      return problem.fprop() == written ? axis.out : axis.in;
    };
    const int64_t row = place.position / size(w, true);
    const int64_t layer = row / size(h, true);
    const Taps across = TapsAt(w, place.position - row * size(w, true));
    const Taps down = TapsAt(h, row - layer * size(h, true));
    bool has_terms = false;
    ForEachTap(d, TapsAt(d, layer), [&](int64_t td, int64_t z) {
      ForEachTap(h, down, [&](int64_t th, int64_t y) {
        const int64_t line =
            ((place.sample * size(d, false) + z) * size(h, false) + y) *
            size(w, false);
        ForEachTap(w, across, [&](int64_t tw, int64_t x) {
          body((td * h.kernel + th) * w.kernel + tw,
               data.PositionFactor(line + x));
          has_terms = true;
        });
      });
    });
    return has_terms;
  }

  // What position `at` of Y adds to an entry of `correlation`.
  __device__ Chunk Correlate(const std::array<int64_t, 3>& tap, int64_t chunk,
                             int64_t at) const {
    int64_t rest = at;
    int64_t in_x = 0;
    int64_t pitch = 1;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const ConvAxis& axis = problem.geometry.axes[a];
      const int64_t outer = axis.out == 1 ? rest : rest / axis.out;
      const int64_t source = axis.source(rest - outer * axis.out, tap[a]);
      if (source < 0 || source >= axis.in) return {};
      in_x += source * pitch;
      pitch *= axis.in;
      rest = outer;
    }
    in_x += rest * pitch;
    const bool factors_x = data.factored() == Side::kX;
    const int factor = data.PositionFactor(factors_x ? in_x : at);
    Chunk terms = data.Image(data.unfactored(), factors_x ? at : in_x, chunk);
#pragma unroll
    for (int& term : terms) term *= factor;
    return terms;
  }

  __device__ int FilterGradient(int64_t index) const {
    const ConvGeometry& g = problem.geometry;
    const auto [filter, in_group, tap] = problem.filter_layout().Locate(index);
    const int64_t channel =
        filter / g.group_filters() * g.group_channels() + in_group;
    const bool factors_x = data.factored() == Side::kX;
    const int64_t own = factors_x ? filter : channel;
    return data.ChannelFactor(factors_x ? channel : filter) *
           correlation[tap * chunks() + own / kChunkChannels]
                      [own % kChunkChannels];
  }

  // The taps of one axis that meet a written position are evenly spaced, and so
  // are the positions that they read.
  struct Taps {
    int64_t first, step, source, source_step;
  };

  __device__ Taps TapsAt(const ConvAxis& axis, int64_t at) const {
    if (problem.fprop()) return {0, 1, axis.source(at, 0), axis.dilation};
    if (axis.stride == 1) return {0, 1, at + axis.pad, -axis.dilation};
    int64_t step = 1;
    while (step < axis.kernel && step * axis.dilation % axis.stride != 0) {
      ++step;
    }
    for (int64_t tap = 0; tap < step; ++tap) {
      const int64_t distance = at - axis.source(0, tap);
      if (distance % axis.stride != 0) continue;
      return {tap, step, distance / axis.stride,
              -(step * axis.dilation / axis.stride)};
    }
    return {axis.kernel, 1, 0, 0};
  }

  // Calls body(tap, position read).
  template <typename Body>
  __device__ void ForEachTap(const ConvAxis& axis, const Taps& taps,
                             const Body& body) const {
    const int64_t size = problem.fprop() ? axis.in : axis.out;
    int64_t source = taps.source;
#pragma unroll 1
    for (int64_t tap = taps.first; tap < axis.kernel;
         tap += taps.step, source += taps.source_step) {
      if (source >= 0 && source < size) body(tap, source);
    }
  }

  ConvProblem problem;
  ExactData data;
  // The filter, summed over the factored side's channels with their factors.
  Chunk* folded_filter;
  // dW, but for the factored side's channel factor.
  Chunk* correlation;
  Chunk* channel_sums;  // db.
};

// Call it for each index below kChunkChannels * table_chunks().
struct FillFoldedFilter {
  __device__ void operator()(int64_t index) const {
    const int64_t channels = reference.chunks() * kChunkChannels;
    int sum = 0;
    reference.ForEachWeight(
        index / channels, index % channels, [&](int64_t read, int weight) {
          sum += reference.data.ChannelFactor(read) * weight;
        });
    reference.folded_filter[index / kChunkChannels][index % kChunkChannels] =
        sum;
  }

  ExactReference reference;
};

// Adds up `correlation`, or `channel_sums`, which start as zeros. A warp takes
// one slice of the positions for one chunk of the table.
template <bool kCorrelates>
class SumOverPositions {
 public:
  explicit SumOverPositions(const ExactReference& reference)
      : reference_(reference) {
    constexpr int64_t kPositionsOfAWarp = 32 * kWarpSize;
    const ChunkGrid grid(reference.problem,
                         kCorrelates ? Side::kY : reference.problem.sums);
    positions_ = grid.positions();
    entries_ = kCorrelates ? reference.table_chunks() : grid.chunks();
    slices_ = CeilDiv(positions_, kPositionsOfAWarp);
  }

  int64_t count() const { return entries_ * slices_ * kWarpSize; }

  __device__ void operator()(int64_t index) const {
    const auto& [d, h, w] = reference_.problem.geometry.axes;
    const int64_t entry = index / kWarpSize % entries_;
    const int64_t slice = index / kWarpSize / entries_;
    const int64_t flat = entry / reference_.chunks();
    const int64_t chunk = entry - flat * reference_.chunks();
    const std::array<int64_t, 3> tap = {flat / w.kernel / h.kernel,
                                        flat / w.kernel % h.kernel,
                                        flat % w.kernel};
    Chunk sums = {};
#pragma unroll 1
    for (int64_t at = slice * kWarpSize + index % kWarpSize; at < positions_;
         at += slices_ * kWarpSize) {
      const Chunk terms = kCorrelates ? reference_.Correlate(tap, chunk, at)
                                      : reference_.data.Image(
                                            reference_.problem.sums, at, entry);
#pragma unroll
      for (int i = 0; i < kChunkChannels; ++i) sums[i] += terms[i];
    }
    Chunk& total =
        (kCorrelates ? reference_.correlation : reference_.channel_sums)[entry];
#pragma unroll
    for (int i = 0; i < kChunkChannels; ++i) {
      const int sum = SumOverWarp(sums[i]);
      if (index % kWarpSize == 0) atomicAdd(&total[i], sum);
    }
  }

 private:
  ExactReference reference_;
  int64_t positions_, entries_, slices_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_VERIFY_EXACT_REFERENCE_H_
