// A warpgroup's sums, and the products of one step.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SUMS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SUMS_H_

#include "operators/conv/solvers/kernels/halo/task.h"

namespace portafilter::halo {

template <typename T, int kShapeIndex>
class FragmentSums {
 public:
  static constexpr int kFragments = kSumShapes[kShapeIndex].fragments;
  static constexpr int kColumns = kSumShapes[kShapeIndex].columns;
  static constexpr bool kPaired = kSumShapes[kShapeIndex].paired;
  // Eight channels' weights, for the taps of one step.
  static constexpr int kVectorsBytes =
      16 * kColumns * kSumShapes[kShapeIndex].stacked_taps();

  // Where each fragment starts within a box, in units of 16 bytes.
  using Offsets = int[kFragments];

  // Not between Begin and End.
  __device__ __forceinline__ float& at(int fragment, int place) {
    return values_[fragment][place];
  }
  __device__ __forceinline__ float at(int fragment, int place) const {
    return values_[fragment][place];
  }

  __device__ __forceinline__ void Begin() {
    if constexpr (kPaired) {
      ForEachSharedSum([](float& shared, float& /*own*/) { shared = 0; });
    }
    Settle();
  }

  // Starts one step, and waits for the step before.
  __device__ __forceinline__ void Add(uint64_t rows, uint64_t columns,
                                      const Offsets& offsets) {
    BeginProducts();
    if constexpr (kPaired) {
      AddToPairs(rows, columns, offsets);
    } else {
      ForEachProduct<kFragments>(rows, columns, offsets,
                                 [&](int m, uint64_t first, uint64_t weights) {
                                   WarpgroupMma<T>(values_[m], first, weights);
                                 });
    }
    CommitProducts();
    WaitForProducts<1>();
  }

  __device__ __forceinline__ void End() {
    Settle();
    if constexpr (kPaired) {
      ForEachSharedSum([](float& shared, float& own) { own += shared; });
    }
  }

 private:
  static constexpr int kPlaces = kColumns / 2;
  // Fragments m and m + kPairs are a pair.
  static constexpr int kPairs = kPaired ? kFragments / 2 : 1;

  // A product takes half of a step's channels.
  template <int kCount, typename Visit>
  static __device__ __forceinline__ void ForEachProduct(uint64_t rows,
                                                        uint64_t columns,
                                                        const Offsets& offsets,
                                                        const Visit& visit) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int m = 0; m < kCount; ++m) {
        visit(m, Advanced(rows, offsets[m] + 2 * half),
              Advanced(columns, half * 2 * kVectorsBytes / 16));
      }
    }
  }

  // A pair meets four slices of the box. Slice i has tap i of the first
  // fragment and tap i - 1 of the second, so the weights lie in the order 2, 1,
  // 0.
  __device__ __forceinline__ void AddToPairs(uint64_t rows, uint64_t columns,
                                             const Offsets& offsets) {
    const int pitch = offsets[kPairs] - offsets[0];
    ForEachProduct<kPairs>(
        rows, columns, offsets, [&](int m, uint64_t first, uint64_t weights) {
          WarpgroupMma<T>(shared_[m], Advanced(first, pitch),
                          Advanced(weights, kColumns));
          WarpgroupMma<T>(shared_[m], Advanced(first, 2 * pitch), weights);
        });
    ForEachProduct<kPairs>(
        rows, columns, offsets, [&](int m, uint64_t first, uint64_t weights) {
          WarpgroupMma<T>(values_[m], first, Advanced(weights, 2 * kColumns));
          WarpgroupMma<T>(values_[m + kPairs], Advanced(first, 3 * pitch),
                          weights);
        });
  }

  template <typename Visit>
  __device__ __forceinline__ void ForEachSharedSum(const Visit& visit) {
#pragma unroll
    for (int m = 0; m < kFragments; ++m) {
#pragma unroll
      for (int i = 0; i < kPlaces; ++i) {
        visit(shared_[m % kPairs][m / kPairs * kPlaces + i], values_[m][i]);
      }
    }
  }

  __device__ __forceinline__ void Settle() {
    SettleSums(values_);
    if constexpr (kPaired) SettleSums(shared_);
  }

  float values_[kFragments][kPlaces];
  // Of the slices that both fragments of a pair meet. Were these the registers
  // above, the assembler would often make each product wait for the last.
  float shared_[kPairs][kPaired ? kColumns : 1];
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SUMS_H_
