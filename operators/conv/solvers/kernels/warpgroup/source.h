// Brings ranges of the source to shared memory, in halo vectors of 16 bytes: a
// chunk of the channels of one pixel. Each halo vector is a row for
// LoadMatrices, so a tap is only another address, and a channels-first tensor
// is transposed just once.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_SOURCE_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_SOURCE_H_

#include <bit>

#include "operators/conv/problem.h"
#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/warpgroup/pipeline.h"
#include "operators/conv/solvers/kernels/warpgroup/sweep.h"

namespace portafilter::warpgroup {

inline constexpr int kVectorBytes = 16;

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
    sample_stride = layout.channels * layout.positions;
    pixels = static_cast<int>(problem.geometry.batch * layout.positions);
    channels = static_cast<int>(layout.channels);
    group_channels = channels / static_cast<int>(problem.geometry.groups);
  }

  // In a channels-first tensor.
  template <typename T>
  __device__ __forceinline__ const T* Find(int channel, int pixel) const {
    const auto [sample, position] = plane.Divide(pixel);
    return static_cast<const T*>(values) + sample * sample_stride +
           (channel * plane.value() + position);
  }

  // Nothing reads the halo vector of a pixel outside the tensor, so any `count`
  // pixels may stand in, and no load needs a condition.
  __device__ __forceinline__ int Within(int pixel, int count) const {
    return std::min(std::max(pixel, 0), pixels - count);
  }

  // Likewise a chunk that would pass the group's last channel starts earlier.
  // The channels that it repeats meet weights of zero.
  __host__ __device__ int ChunkStart(int channel, int count) const {
    return std::min(channel, group_channels - count);
  }

  const void* values = nullptr;
  Access access;
  Divisor plane;
  int64_t sample_stride;
  int pixels, channels, group_channels;
};

// What goes into one chunk's halo vectors.
struct ChunkSource {
  int channel;
  int origin;
};

// Eight halo vectors that are read together lie `step` apart. HaloVectors are
// dealt out to that many piles, so that those eight lie side by side, in
// different banks.
struct HaloVectors {
  static constexpr int kMostPiles = 16;

  HaloVectors() = default;
  // Chunks lie apart for a channels-first source. For a channels-last one, that
  // many lie `abreast` as they do there, and a gap keeps pixels in other banks.
  HaloVectors(int halo_vectors, int64_t step, int abreast)
      : log_piles(std::countr_zero(static_cast<uint64_t>(step | kMostPiles))),
        count(halo_vectors),
        quads(RoundUp(halo_vectors / kQuad, 8)),
        pixel_bytes(kVectorBytes * (abreast | 1)),
        pile_bytes(pixel_bytes *
                   RoundUp(CeilDiv(kQuad * quads.value(), 1 << log_piles), 8)),
        chunk_bytes(abreast > 1 ? kVectorBytes : pile_bytes << log_piles) {}

  int BytesOf(int chunks) const {
    return std::max(pile_bytes << log_piles, chunks * chunk_bytes);
  }

  __device__ __forceinline__ int Offset(int halo_vector) const {
    return (halo_vector & ((1 << log_piles) - 1)) * pile_bytes +
           (halo_vector >> log_piles) * pixel_bytes;
  }

  int log_piles;
  int count;
  Divisor quads;  // A loader's turns for one chunk.
  int pixel_bytes, pile_bytes, chunk_bytes;
};

// Four halo vectors on their way through a loader's registers.
template <typename T, bool kTogether>
class HaloVectorQuad {
 public:
  static constexpr int kChannels = kPerVector<T>;

  __device__ __forceinline__ void Fetch(const Source& source,
                                        const HaloVectors& halo_vectors,
                                        const ChunkSource& from, int quad) {
    constexpr int kPixels = kTogether ? kQuad : 1;
    using Bits = typename Packed<T, kPixels>::Bits;
#pragma unroll
    for (int j = 0; j < kQuad; j += kPixels) {
      const T* const values = source.Find<T>(
          from.channel,
          source.Within(from.origin + HaloVectorOf(halo_vectors, quad, j),
                        kPixels));
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        const Bits bits = __ldg(
            reinterpret_cast<const Bits*>(values + c * source.plane.value()));
        if constexpr (kTogether) {
          memcpy(words_[c], &bits, sizeof(bits));
        } else {
          words_[c][j] = bits;
        }
      }
    }
  }

  __device__ __forceinline__ void Store(const HaloVectors& halo_vectors,
                                        int quad, std::byte* chunk) {
    // With few piles, neighbouring lanes must take their halo vectors in other
    // orders.
    int turn = 0;
    if (kTogether && halo_vectors.log_piles < 2) {
      turn = threadIdx.x >> 1 & 3;
      Reorder(turn);
    }
    const int first = halo_vectors.Offset(HaloVectorOf(halo_vectors, quad, 0));
#pragma unroll
    for (int j = 0; j < kQuad; ++j) {
      const int offset =
          kTogether ? first + halo_vectors.Offset(j ^ turn)
                    : halo_vectors.Offset(HaloVectorOf(halo_vectors, quad, j));
      *reinterpret_cast<uint4*>(chunk + offset) = {
          Word(j, 0, turn), Word(j, 1, turn), Word(j, 2, turn),
          Word(j, 3, turn)};
    }
  }

 private:
  static constexpr bool kPaired = kTogether && sizeof(T) == 2;

  static __device__ __forceinline__ int HaloVectorOf(
      const HaloVectors& halo_vectors, int quad, int j) {
    return kTogether ? kQuad * quad + j : quad + j * halo_vectors.quads.value();
  }

  static __device__ __forceinline__ void SwapIf(bool wanted, uint32_t& a,
                                                uint32_t& b) {
    const uint32_t first = a;
    a = wanted ? b : a;
    b = wanted ? first : b;
  }

  // Puts halo vector j ^ turn in the pixel of halo vector j. Word() sees to the
  // halves of pairs.
  __device__ __forceinline__ void Reorder(int turn) {
#pragma unroll
    for (auto& words : words_) {
      if constexpr (kPaired) {
        SwapIf((turn & 2) != 0, words[0], words[1]);
      } else {
        SwapIf((turn & 1) != 0, words[0], words[1]);
        SwapIf((turn & 1) != 0, words[2], words[3]);
        SwapIf((turn & 2) != 0, words[0], words[2]);
        SwapIf((turn & 2) != 0, words[1], words[3]);
      }
    }
  }

  // Word i of halo vector j ^ turn.
  __device__ __forceinline__ uint32_t Word(int j, int i, int turn) const {
    if constexpr (sizeof(T) == 4) {
      return RoundToEvenTf32(__uint_as_float(words_[i][j]));
    } else {
      const int word = kPaired ? j / 2 : j;
      return __byte_perm(words_[2 * i][word], words_[2 * i + 1][word],
                         kPaired && (j ^ turn) % 2 == 1 ? 0x7632 : 0x5410);
    }
  }

  uint32_t words_[kChannels][kPaired ? 2 : kQuad];
};

// As many as fit in a loader's registers are under way at once.
constexpr int QuadsAtOnce(bool together, int element, int registers) {
  const int for_addresses = together ? 24 : 40;
  const int for_each = together || element == 4 ? 16 : 32;
  return std::max(1, (registers - for_addresses) / for_each);
}

// An estimate for TransposeChunks.
inline double TransposeClocks(const Source& source,
                              const HaloVectors& halo_vectors, int chunks,
                              int element, int registers) {
  constexpr double kLatency = 900;
  const bool together = source.access == Source::Access::kQuads;
  const int turns = CeilDiv(chunks * halo_vectors.quads.value(), kLoaders);
  return kLatency * CeilDiv(turns, QuadsAtOnce(together, element, registers)) +
         turns * (together ? 350.0 : 700.0);
}

// Fetches an item and up to kMore later ones before it stores any.
template <typename T, bool kTogether, int kMore, typename SourceOf>
__device__ __forceinline__ void TransposeItems(const Source& source,
                                               const HaloVectors& halo_vectors,
                                               int item, int items,
                                               const SourceOf& source_of,
                                               std::byte* to) {
  const auto [chunk, quad] = halo_vectors.quads.Divide(item);
  HaloVectorQuad<T, kTogether> fetched;
  fetched.Fetch(source, halo_vectors, source_of(chunk), quad);
  if constexpr (kMore > 0) {
    if (item + kLoaders < items) {
      TransposeItems<T, kTogether, kMore - 1>(
          source, halo_vectors, item + kLoaders, items, source_of, to);
    }
  }
  fetched.Store(halo_vectors, quad, to + chunk * halo_vectors.chunk_bytes);
}

template <typename T, bool kTogether, int kRegisters, typename SourceOf>
__device__ __forceinline__ void TransposeQuads(const Source& source,
                                               const HaloVectors& halo_vectors,
                                               int chunks,
                                               const SourceOf& source_of,
                                               std::byte* to) {
  constexpr int kAtOnce = QuadsAtOnce(kTogether, sizeof(T), kRegisters);
  const int items = chunks * halo_vectors.quads.value();
#pragma unroll 1
  for (int item = threadIdx.x; item < items; item += kAtOnce * kLoaders) {
    TransposeItems<T, kTogether, kAtOnce - 1>(source, halo_vectors, item, items,
                                              source_of, to);
  }
}

// All loaders call it, for a channels-first source. source_of(chunk) gives a
// ChunkSource.
template <typename T, int kRegisters, typename SourceOf>
__device__ __forceinline__ void TransposeChunks(const Source& source,
                                                const HaloVectors& halo_vectors,
                                                int chunks,
                                                const SourceOf& source_of,
                                                std::byte* to) {
  if (source.access == Source::Access::kQuads) {
    TransposeQuads<T, true, kRegisters>(source, halo_vectors, chunks, source_of,
                                        to);
  } else {
    TransposeQuads<T, false, kRegisters>(source, halo_vectors, chunks,
                                         source_of, to);
  }
}

// Likewise for a channels-last one, but it only starts the copies.
template <typename T, typename SourceOf>
__device__ __forceinline__ void CopyChunks(const Source& source,
                                           const HaloVectors& halo_vectors,
                                           int log_chunks,
                                           const SourceOf& source_of,
                                           std::byte* to) {
  const int chunk = threadIdx.x & ((1 << log_chunks) - 1);
  const ChunkSource from = source_of(chunk);
  const T* const values =
      Settled(static_cast<const T*>(source.values) + from.channel);
  const uint32_t pitch = source.channels;
  const int step = kLoaders >> log_chunks;  // Whole rounds of the piles.
  int halo_vector = threadIdx.x >> log_chunks;
  to += chunk * halo_vectors.chunk_bytes + halo_vectors.Offset(halo_vector);
#pragma unroll 4
  for (; halo_vector < halo_vectors.count;
       halo_vector += step, to += halo_vectors.Offset(step)) {
    CopyAsync<kVectorBytes>(
        to, values + uint64_t{pitch} * static_cast<uint32_t>(source.Within(
                                           from.origin + halo_vector, 1)));
  }
}

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_SOURCE_H_
