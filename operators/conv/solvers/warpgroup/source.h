// Brings ranges of the source to shared memory, in slots of 16 bytes: a chunk
// of the channels of one place. Each slot is a row for LoadMatrices, so a tap
// is only another address, and a channels-first tensor is transposed just once.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_SOURCE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_SOURCE_H_

#include <bit>

#include "operators/conv/problem.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/warpgroup/pipeline.h"
#include "operators/conv/solvers/warpgroup/sweep.h"

namespace portafilter::warpgroup {

inline constexpr int kSlotBytes = 16;

struct Source {
  enum class Access { kChannelsLast, kQuads, kSingles };

  Source() = default;
  Source(const ConvProblem& problem, Side side) {
    const Layout layout = problem.layout(side);
    const auto quad_bytes = static_cast<int>(kQuad * SizeOf(problem.type));
    const bool has_quads =
        layout.positions % kQuad == 0 && problem.alignment >= quad_bytes;
    access = has_quads ? Access::kQuads : Access::kSingles;
    if (problem.order == Order::kNhwc) access = Access::kChannelsLast;
    plane = Divisor(layout.positions);
    places = static_cast<int>(problem.geometry.batch * layout.positions);
    channels = static_cast<int>(layout.channels);
    group_channels = channels / static_cast<int>(problem.geometry.groups);
  }

  // In a channels-first tensor.
  template <typename T>
  __device__ __forceinline__ const T* Find(int channel, int place) const {
    const auto [sample, position] = plane.Divide(place);
    return static_cast<const T*>(values) +
           (int64_t{sample} * channels + channel) * plane.value() + position;
  }

  const void* values = nullptr;
  Access access;
  Divisor plane;
  int places, channels, group_channels;
};

// What goes into one chunk's slots.
struct ChunkSource {
  int channel;
  int channels_left;  // In the group. The rest are zeros.
  int origin;
};

// Eight slots that are read together lie `step` apart. Slots are dealt out to
// that many piles, so that those eight lie side by side, in different banks.
struct Slots {
  static constexpr int kMostPiles = 16;

  Slots() = default;
  // Copies of `abreast` chunks at once must not meet in a bank either.
  Slots(int slots, int64_t step, int abreast)
      : log_piles(std::countr_zero(static_cast<uint64_t>(step | kMostPiles))),
        count(slots),
        quads(RoundUp(slots / kQuad, 8)),
        pile_bytes(kSlotBytes * RoundUp(CeilDiv(slots, 1 << log_piles), 8)),
        chunk_bytes((pile_bytes << log_piles) +
                    kSlotBytes * (8 / std::min(abreast, 8) % 8)) {}

  __device__ __forceinline__ int Offset(int slot) const {
    return (slot & ((1 << log_piles) - 1)) * pile_bytes +
           (slot >> log_piles) * kSlotBytes;
  }

  int log_piles;
  int count;
  Divisor quads;  // A loader's turns for one chunk.
  int pile_bytes, chunk_bytes;
};

// Four slots on their way through a loader's registers.
template <typename T, bool kTogether>
class SlotQuad {
 public:
  static constexpr int kChannels = kPerVector<T>;

  __device__ __forceinline__ void Fetch(const Source& source,
                                        const Slots& slots,
                                        const ChunkSource& from, int quad) {
    const int plane = source.plane.value();
#pragma unroll
    for (int j = 0; j < (kTogether ? 1 : kQuad); ++j) {
      const int slot = SlotOf(slots, quad, j);
      const int place = from.origin + slot;
      const bool inside = slot < slots.count && InRange(place, source.places);
      const int channels = inside ? from.channels_left : 0;
      const T* values = source.Find<T>(from.channel, inside ? place : 0);
#pragma unroll
      for (int c = 0; c < kChannels; ++c, values += plane) {
        if constexpr (kTogether) {
          using Bits = typename Packed<T, kQuad>::Bits;
          Bits bits = {};
          if (c < channels) bits = __ldg(reinterpret_cast<const Bits*>(values));
          memcpy(words_[c], &bits, sizeof(bits));
        } else {
          using Bits = typename Packed<T, 1>::Bits;
          words_[c][j] =
              c < channels ? __ldg(reinterpret_cast<const Bits*>(values)) : 0;
        }
      }
    }
  }

  __device__ __forceinline__ void Store(const Slots& slots, int quad,
                                        std::byte* chunk) const {
    uint4 rows[kQuad];
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      rows[j] = {Word(j, 0), Word(j, 1), Word(j, 2), Word(j, 3)};
    }
    // With few piles, neighbouring lanes must take their slots in other orders.
    const int turn = kTogether && slots.log_piles < 2 ? quad >> 1 & 3 : 0;
    if (kTogether && slots.log_piles < 2) {
      SwapIf((turn & 1) != 0, rows[0], rows[1]);
      SwapIf((turn & 1) != 0, rows[2], rows[3]);
      SwapIf((turn & 2) != 0, rows[0], rows[2]);
      SwapIf((turn & 2) != 0, rows[1], rows[3]);
    }
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const int slot = SlotOf(slots, quad, j ^ turn);
      if (slot < slots.count) {
        *reinterpret_cast<uint4*>(chunk + slots.Offset(slot)) = rows[j];
      }
    }
  }

 private:
  static constexpr bool kPaired = kTogether && sizeof(T) == 2;

  static __device__ __forceinline__ int SlotOf(const Slots& slots, int quad,
                                               int j) {
    return kTogether ? kQuad * quad + j : quad + j * slots.quads.value();
  }

  static __device__ __forceinline__ void SwapIf(bool wanted, uint4& a,
                                                uint4& b) {
    const uint4 first = a;
    a = wanted ? b : a;
    b = wanted ? first : b;
  }

  // Word i of slot j.
  __device__ __forceinline__ uint32_t Word(int j, int i) const {
    if constexpr (sizeof(T) == 4) {
      return RoundToTf32(__uint_as_float(words_[i][j]));
    } else {
      const int word = kPaired ? j / 2 : j;
      return __byte_perm(words_[2 * i][word], words_[2 * i + 1][word],
                         kPaired && j % 2 == 1 ? 0x7632 : 0x5410);
    }
  }

  uint32_t words_[kChannels][kPaired ? 2 : kQuad];
};

// As many loads are under way at once as fit in kRegisters.
template <typename T, bool kTogether, int kRegisters, typename SourceOf>
__device__ __forceinline__ void TransposeQuads(const Source& source,
                                               const Slots& slots, int chunks,
                                               const SourceOf& source_of,
                                               std::byte* to) {
  using Quad = SlotQuad<T, kTogether>;
  constexpr int kAtOnce = std::max<int>(1, 4 * kRegisters / sizeof(Quad));
  const int items = chunks * slots.quads.value();
#pragma unroll 1
  for (int first = threadIdx.x; first < items; first += kAtOnce * kLoaders) {
    Quad quads[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const auto [chunk, quad] = slots.quads.Divide(first + i * kLoaders);
      ChunkSource from = source_of(chunk);
      if (chunk >= chunks) from.channels_left = 0;
      quads[i].Fetch(source, slots, from, quad);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const auto [chunk, quad] = slots.quads.Divide(first + i * kLoaders);
      if (chunk < chunks) {
        quads[i].Store(slots, quad, to + chunk * slots.chunk_bytes);
      }
    }
  }
}

// All loaders call it, for a channels-first source. source_of(chunk) gives a
// ChunkSource.
template <typename T, int kRegisters, typename SourceOf>
__device__ __forceinline__ void TransposeChunks(const Source& source,
                                                const Slots& slots, int chunks,
                                                const SourceOf& source_of,
                                                std::byte* to) {
  if (source.access == Source::Access::kQuads) {
    TransposeQuads<T, true, kRegisters>(source, slots, chunks, source_of, to);
  } else {
    TransposeQuads<T, false, kRegisters * 3 / 4>(source, slots, chunks,
                                                 source_of, to);
  }
}

// Likewise for a channels-last one, but it only starts the copies.
template <typename T, typename SourceOf>
__device__ __forceinline__ void CopyChunks(const Source& source,
                                           const Slots& slots, int log_chunks,
                                           const SourceOf& source_of,
                                           std::byte* to) {
  const int chunk = threadIdx.x & ((1 << log_chunks) - 1);
  const ChunkSource from = source_of(chunk);
  const int places = from.channels_left > 0 ? source.places : 0;
  const T* values = static_cast<const T*>(source.values);
  to += chunk * slots.chunk_bytes;
#pragma unroll 4
  for (int slot = threadIdx.x >> log_chunks; slot < slots.count;
       slot += kLoaders >> log_chunks) {
    const int place = from.origin + slot;
    const bool inside = InRange(place, places);
    CopyAsync<kSlotBytes>(
        to + slots.Offset(slot),
        values + (inside ? int64_t{place} * source.channels + from.channel : 0),
        inside);
  }
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_WARPGROUP_SOURCE_H_
