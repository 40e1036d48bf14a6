// What a block keeps in shared memory for all its tiles. For kernel.cu.
//
// The filter and its gradient are kept in slots of one tap column each, in an
// order that gives a warp's lanes different banks:
//   filter:   32 slots of zeros, then [tap column][block][word][channel]
//   gradient: [copy][tap column][block][channel % 2][partner][channel / 2]
// Blocks and channels are the center's. A partner is one of the halo's channels
// in the same group, and a word holds one or two partners' weights.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TABLES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TABLES_H_

#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/kernels/narrow_groups/task.h"

namespace portafilter::narrow_groups {

// The top of one column of a strip, in chunks from each tile's start.
struct alignas(4) Pixel {
  // The `center` of those that only fill up the last unit.
  static constexpr uint16_t kSpare = 0xffff;

  uint16_t halo;
  uint16_t center;
};

struct alignas(kTermBytes) Term {
  // The `channel` of one that only fills up the last pair. No group has it.
  static constexpr uint16_t kSpare = 0x4000;

  int offset;  // In the halo's tile, in bytes.
  uint16_t tap_column;
  uint16_t channel;  // From the start of the span.
};

struct alignas(16) TermPair {
  Term terms[2];
};

// A lane's addresses for one pair of the data pass's terms. The table runs over
// [block][pair][lane].
struct alignas(kStepBytes) Step {
  int offset;           // Of its matrix's term in the halo's tile, in bytes.
  uint16_t weights[2];  // Of its slots in the filter's table, in words.
};

// The first of the halo's blocks that feed the center's `block`.
__device__ __forceinline__ int SpanStart(const Task& task, int block) {
  const int first = task.center_width.Quotient(block * kBlockChannels) *
                    task.halo_width.value() / kBlockChannels;
  const int last = task.tiling.parts[kHalo].blocks - task.tiling.span;
  return first < last ? first : last;
}

// The topmost tap of a tap column, on each axis.
template <int kTaps>
__device__ __forceinline__ std::array<int, 3> TopOf(const Task& task,
                                                    int tap_column) {
  const auto width = task.width_taps.Divide(tap_column);
  const auto height = task.segments.Divide(width.quotient);
  return {height.quotient, height.remainder * kTaps, width.remainder};
}

// The offsets in W of a tap column's taps, or -1 for those that pad it.
template <int kTaps>
__device__ __forceinline__ std::array<int, kTaps> TapOffsets(const Task& task,
                                                             int tap_column) {
  const std::array<int, 3> phases = PhasesOfBlock(task);
  const std::array<int, 3> top = TopOf<kTaps>(task, tap_column);
  std::array<int, kTaps> offsets;
#pragma unroll
  for (int i = 0; i < kTaps; ++i) {
    int index = 0;
    bool exists = true;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      const Axis& axis = task.mapping.axes[a];
      const int tap = phases[a] + axis.first_tap +
                      (top[a] + (a == kHeight ? i : 0)) * axis.tap_delta;
      exists &= Within(tap, axis.kernel);
      index = index * axis.kernel + tap;
    }
    offsets[i] = exists ? index * task.mapping.filter_tap_stride : -1;
  }
  return offsets;
}

// The offset in W of the weights between one of the slab's center channels and
// its partner.
__device__ __forceinline__ int WeightOffset(const Task& task, int channel,
                                            int partner) {
  const Mapping& mapping = task.mapping;
  const auto [group, member] = task.center_width.Divide(channel);
  return (blockIdx.x * task.tiling.config.slab_groups + group) *
             mapping.filter_group_stride +
         member * mapping.tensors[kCenter].filter_stride +
         partner * mapping.tensors[kHalo].filter_stride;
}

template <typename T, int kTaps>
__device__ __forceinline__ void FillFilter(const Task& task,
                                           SharedMemory shared) {
  constexpr int kPerWord = 4 / sizeof(T);
  using Bits = typename Packed<T, 1>::Bits;
  const auto* filter = static_cast<const Bits*>(task.filter);
  const int halo_width = task.halo_width.value();
  const int slots = task.tap_columns * task.tiling.parts[kCenter].channels *
                    task.tiling.filter_words;
  uint32_t* table = shared.At<uint32_t>(0) + kWarpSize * kTaps;
#pragma unroll 1
  for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
    const auto [rest, word] = task.filter_words.Divide(slot / kBlockChannels);
    const auto [tap_column, block] = task.blocks[kCenter].Divide(rest);
    const int channel = block * kBlockChannels + slot % kBlockChannels;
    // A group may start in the middle of a word.
    const int skew =
        task.center_width.Quotient(channel) * halo_width % kPerWord;
    const auto taps = TapOffsets<kTaps>(task, tap_column);
    uint32_t words[kTaps] = {};
#pragma unroll
    for (int e = 0; e < kPerWord; ++e) {
      const int partner = word * kPerWord + e - skew;
      const bool live =
          Within(partner, halo_width) & (channel < LiveChannels(task, kCenter));
      const int weights = WeightOffset(task, channel, partner);
#pragma unroll
      for (int i = 0; i < kTaps; ++i) {
        const uint32_t bits =
            live && taps[i] >= 0 ? __ldg(filter + (weights + taps[i])) : 0;
        words[i] |= bits << (16 * e);
      }
    }
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      table[slot * kTaps + i] =
          kPerWord == 1 ? RoundToTf32(__uint_as_float(words[i])) : words[i];
    }
  }
}

// Term `index` of `count`, each of which has kChannels of the span.
template <typename T, int kTaps, int kChannels>
__device__ __forceinline__ Term TermAt(const Task& task, int index, int count) {
  constexpr int kPerBlock = kBlockChannels / kChannels;
  const TileLayout& halo = task.tiling.parts[kHalo];
  const auto& axes = task.mapping.axes;
  const int term = index < count ? index : count - 1;
  const auto [tap_column, block] = task.span.Divide(term / kPerBlock);
  const int channel = block * kBlockChannels + term % kPerBlock * kChannels;
  const std::array<int, 3> top = TopOf<kTaps>(task, tap_column);
  return {channel / kPerVector<T> * halo.chunk_pitch +
              top[kDepth] * halo.plane_pitch +
              top[kHeight] * axes[kHeight].tap_step * halo.row_pitch +
              top[kWidth] * axes[kWidth].tap_step * kChunkBytes,
          static_cast<uint16_t>(tap_column),
          static_cast<uint16_t>(index < count ? channel : int{Term::kSpare})};
}

template <typename T, int kTaps>
__device__ __forceinline__ void FillSteps(const Task& task,
                                          SharedMemory shared) {
  constexpr int kPerWord = 4 / sizeof(T);
  const Tiling& tiling = task.tiling;
  const int blocks = tiling.parts[kCenter].blocks;
  const int lane = LaneIndex();
#pragma unroll 1
  for (int i = WarpIndex(); i < blocks * task.data_pairs.value();
       i += tiling.config.warps) {
    const auto [block, pair] = task.data_pairs.Divide(i);
    const int span_start = SpanStart(task, block) * kBlockChannels;
    const int group_start =
        task.center_width.Quotient(block * kBlockChannels + lane / 4) *
        task.halo_width.value();
    Step step;
#pragma unroll
    for (int s = 0; s < 2; ++s) {
      const Term term = TermAt<T, kTaps, kPerVector<T>>(task, 2 * pair + s,
                                                        tiling.data_terms);
      if (s == 0 || lane >= 16) {
        step.offset = term.offset + span_start / kPerVector<T> *
                                        tiling.parts[kHalo].chunk_pitch;
      }
      const int word = (span_start + term.channel) / kPerWord + lane % 4 -
                       group_start / kPerWord;
      const int slot =
          kWarpSize + lane / 4 +
          ((term.tap_column * blocks + block) * tiling.filter_words + word) *
              kBlockChannels;
      // Off the diagonal, the slot of zeros that has the same banks.
      step.weights[s] =
          (Within(word, tiling.filter_words) ? slot : slot & 31) * kTaps;
    }
    shared.At<Step>(tiling.tables.steps)[i * kWarpSize + lane] = step;
  }
}

__device__ __forceinline__ void FillPixels(const Task& task,
                                           SharedMemory shared) {
  const TileConfig& config = task.tiling.config;
  const TileLayout& halo = task.tiling.parts[kHalo];
  const TileLayout& center = task.tiling.parts[kCenter];
  const int count = config.samples * config.strips * config.columns;
#pragma unroll 1
  for (int i = threadIdx.x; i < task.tiling.units * kUnitColumns;
       i += blockDim.x) {
    const auto [rest, column] = task.columns.Divide(i < count ? i : count - 1);
    const auto [sample, strip] = task.strips.Divide(rest);
    const int row = strip * kStripRows;
    const int in_halo =
        (sample * halo.sample_pitch +
         row * task.mapping.axes[kHeight].stride * halo.row_pitch) /
            kChunkBytes +
        column * task.mapping.axes[kWidth].stride;
    const int in_center =
        (sample * center.sample_pitch + row * center.row_pitch) / kChunkBytes +
        column;
    shared.At<Pixel>(task.tiling.tables.pixels)[i] = {
        static_cast<uint16_t>(in_halo),
        static_cast<uint16_t>(i < count ? in_center : int{Pixel::kSpare})};
  }
}

__device__ __forceinline__ void FillZeros(SharedMemory shared, int begin,
                                          int end) {
#pragma unroll 1
  for (int offset = begin + threadIdx.x * sizeof(uint4); offset < end;
       offset += blockDim.x * sizeof(uint4)) {
    *shared.At<uint4>(offset) = {};
  }
}

template <typename T, int kTaps>
__device__ __forceinline__ void FillTables(const Task& task,
                                           SharedMemory shared) {
  const Tiling& tiling = task.tiling;
  const TableLayout& tables = tiling.tables;
  if (task.mapping.data_pass) {
    FillFilter<T, kTaps>(task, shared);
    FillSteps<T, kTaps>(task, shared);
  }
  FillZeros(shared, 0, kWarpSize * kTaps * 4);
  FillZeros(shared, tables.gradient, tables.bias);
  const int channels = tiling.parts[kCenter].channels;
#pragma unroll 1
  for (int i = threadIdx.x; i < channels; i += blockDim.x) {
    const float bias = i < LiveChannels(task, kCenter)
                           ? task.epilogue.Bias<T>(blockIdx.x * channels + i)
                           : 0;
    shared.At<float>(tables.bias)[i] = bias;
  }
  FillPixels(task, shared);
#pragma unroll 1
  for (int i = threadIdx.x; i < RoundUp(tiling.gradient_terms, 2);
       i += blockDim.x) {
    shared.At<Term>(tables.terms)[i] =
        TermAt<T, kTaps, kBlockChannels>(task, i, tiling.gradient_terms);
  }
}

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TABLES_H_
