// What a warp keeps in its registers for one vector of the center's channels.
//
// A term is one column of the window, and one of the kSpan vectors of the halo
// that feed those channels. An mma takes two terms. A row of the halo is loaded
// once for all the taps of a column.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_PRODUCTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_PRODUCTS_H_

#include "operators/conv/solvers/kernels/halo_groups/task.h"

namespace portafilter::halo_groups {

using UnitSums = float[kStripRows][4];

__device__ __forceinline__ int Lane() { return threadIdx.x % kWarpSize; }

template <bool kTransposed, int kCount>
__device__ __forceinline__ void LoadPixels(const Task& task, uint32_t address,
                                           uint32_t (&matrices)[kCount]) {
  LoadMatrices<kTransposed>(matrices,
                            SharedPointer(Swizzle(address, task.row_bytes)));
}

// A unit as the B of mma that sum over its strips. Spare ones are zero.
__device__ __forceinline__ void LoadUnit(const Task& task, uint32_t top,
                                         int pitch, bool is_spare,
                                         uint32_t (&rows)[kStripRows][2]) {
  if (is_spare) {
    top = task.ring.other_bytes();
    pitch = 0;
  }
#pragma unroll
  for (int row = 0; row < kStripRows; ++row) {
    LoadPixels<true>(task, top + row * pitch, rows[row]);
  }
}

template <int kTaps, int kSpan>
struct Window {
  static constexpr int kTerms = kTaps * kSpan;
  static constexpr int kPairs = kTerms / 2;
  static constexpr int kHaloRows = kStripRows + kTaps - 1;

  // In bytes, from the first.
  static __device__ __forceinline__ int OffsetOf(const Task& task, int term) {
    return term / kSpan * task.row_bytes + term % kSpan * 16;
  }

  // The first of the halo's channels that a term has for a center's channel.
  static __device__ __forceinline__ int FirstPartner(int channel, int term) {
    return (channel & -(kSpan * kVectorChannels)) +
           term % kSpan * kVectorChannels;
  }

  // Calls visit(row of the window, its index in W) for a term's taps, if the
  // two channels exist and share a group.
  template <typename Visit>
  static __device__ __forceinline__ void ForEachTap(const Task& task,
                                                    int channel, int partner,
                                                    int term,
                                                    const Visit& visit) {
    const int width = task.layer.group_width;
    if (channel >= task.layer.channels || (channel ^ partner) >= width) return;
    const bool flips = task.layer.halo == Side::kY;
    const int first =
        ((flips ? partner + 1 : channel) * kTaps * kTaps - (flips ? 1 : 0)) *
            width +
        ((flips ? channel : partner) & (width - 1));
    const int step = flips ? -width : width;
#pragma unroll
    for (int row = 0; row < kTaps; ++row) {
      visit(row, first + (row * kTaps + term / kSpan) * step);
    }
  }
};

// The filter, with groups along the diagonal and zeros between.
template <typename T, int kTaps, int kSpan>
class Filter : Window<kTaps, kSpan> {
 public:
  __device__ __forceinline__ void Load(const Task& task, int first_channel) {
    const int channel = first_channel + Lane() / 4;
#pragma unroll
    for (int term = 0; term < W::kTerms; ++term) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        W::ForEachTap(task, channel,
                      W::FirstPartner(channel, term) + Lane() % 4 * 2 + half,
                      term, [&](int row, int index) {
                        words_[term][row] |= uint32_t{task.filter[index]}
                                             << 16 * half;
                      });
      }
    }
  }

  // `top` is the first term of this lane's strip.
  __device__ __forceinline__ void Convolve(const Task& task, uint32_t top,
                                           UnitSums& sums) const {
    const uint32_t own = top + (Lane() < 16 ? 0 : W::OffsetOf(task, 1));
#pragma unroll
    for (int pair = 0; pair < W::kPairs; ++pair) {
      AddTerms<2>(task, own, 2 * pair, sums);
    }
    if constexpr (W::kTerms % 2 == 1)
      AddTerms<1>(task, top, W::kTerms - 1, sums);
  }

 private:
  using W = Window<kTaps, kSpan>;

  template <int kCount>
  __device__ __forceinline__ void AddTerms(const Task& task, uint32_t top,
                                           int first, UnitSums& sums) const {
#pragma unroll
    for (int row = 0; row < W::kHaloRows; ++row) {
      uint32_t pixels[2 * kCount];
      LoadPixels<false>(
          task, top + W::OffsetOf(task, first) + row * task.halo_pitch, pixels);
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        if (row < tap || row - tap >= kStripRows) continue;
        uint32_t weights[kCount];
#pragma unroll
        for (int i = 0; i < kCount; ++i) weights[i] = words_[first + i][tap];
        Mma<T, kCount>(sums[row - tap], pixels, weights);
      }
    }
  }

  uint32_t words_[W::kTerms][kTaps] = {};
};

// dW. An odd last term pairs up with itself, one row further down.
template <typename T, int kTaps, int kSpan>
class FilterGradient : Window<kTaps, kSpan> {
 public:
  // The strip of a unit whose address this lane gives.
  static __device__ __forceinline__ int OwnStrip() {
    return Lane() % 8 + Lane() / 16 * 8;
  }

  // `top` is the first term of that strip.
  __device__ __forceinline__ void Correlate(
      const Task& task, uint32_t top, const uint32_t (&center)[kStripRows][2]) {
    const bool is_second = (Lane() & 8) != 0;
#pragma unroll
    for (int pair = 0; pair < kAllPairs; ++pair) {
      const bool is_odd = pair == W::kPairs;
#pragma unroll
      for (int row = 0; row < W::kHaloRows; ++row) {
        const int below = row + 1 < W::kHaloRows ? task.halo_pitch : 0;
        const int second = is_odd ? below : W::OffsetOf(task, 1);
        uint32_t pixels[4];
        LoadPixels<true>(task,
                         top + (is_second ? second : 0) +
                             W::OffsetOf(task, 2 * pair) +
                             row * task.halo_pitch,
                         pixels);
#pragma unroll
        for (int tap = 0; tap < kTaps; tap += is_odd ? 2 : 1) {
          if (row < tap || row - tap >= kStripRows) continue;
          Mma<T, 2>(sums_[pair][tap], pixels, center[row - tap]);
        }
      }
    }
  }

  __device__ __forceinline__ void Store(const Task& task, int first_channel,
                                        float* to) const {
#pragma unroll
    for (int term = 0; term < W::kTerms; ++term) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int channel = first_channel + Lane() % 4 * 2 + half;
        W::ForEachTap(
            task, channel, W::FirstPartner(channel, term) + Lane() / 4, term,
            [&](int row, int index) {
              to[index] = term / 2 == W::kPairs
                              ? sums_[term / 2][row & -2][row % 2 * 2 + half]
                              : sums_[term / 2][row][term % 2 * 2 + half];
            });
      }
    }
  }

 private:
  using W = Window<kTaps, kSpan>;
  static constexpr int kAllPairs = (W::kTerms + 1) / 2;

  float sums_[kAllPairs][kTaps][4] = {};
};

}  // namespace portafilter::halo_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_GROUPS_PRODUCTS_H_
