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

  __device__ __forceinline__ float& at(int fragment, int place) {
    return values_[fragment % kLines][fragment / kLines * kPlaces + place];
  }
  __device__ __forceinline__ float at(int fragment, int place) const {
    return values_[fragment % kLines][fragment / kLines * kPlaces + place];
  }

  // Starts one step, and waits for the step before.
  __device__ __forceinline__ void Add(uint64_t rows, uint64_t columns,
                                      const Offsets& offsets) {
    BeginProducts();
    if constexpr (kPaired) {
      AddToPairs(rows, columns, offsets);
    } else {
      ForEachProduct([&](int m, int in_rows, int in_columns) {
        WarpgroupMma<T>(values_[m], Advanced(rows, offsets[m] + in_rows),
                        Advanced(columns, in_columns));
      });
    }
    CommitProducts();
    WaitForProducts<1>();
  }

  __device__ __forceinline__ void Settle() { SettleSums(values_); }

 private:
  static constexpr int kPlaces = kColumns / 2;
  // Fragments m and m + kLines are a pair, whose registers lie side by side.
  static constexpr int kLines = kPaired ? kFragments / 2 : kFragments;

  // A product takes half of a step's channels.
  template <typename Visit>
  static __device__ __forceinline__ void ForEachProduct(const Visit& visit) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int m = 0; m < kLines; ++m) {
        visit(m, 2 * half, half * 2 * kVectorsBytes / 16);
      }
    }
  }

  // A pair meets four slices of the box. Slice i has tap i of the first
  // fragment and tap i - 1 of the second, so the weights lie in the order 2, 1,
  // 0.
  __device__ __forceinline__ void AddToPairs(uint64_t rows, uint64_t columns,
                                             const Offsets& offsets) {
    const int pitch = offsets[kLines] - offsets[0];
    const auto add = [&](auto& sums, int m, int slice, int in_rows,
                         int in_columns) {
      const int first_tap = std::min(slice, kPairedTaps - 1);
      WarpgroupMma<T>(
          sums, Advanced(rows, offsets[m] + slice * pitch + in_rows),
          Advanced(columns,
                   in_columns + (kPairedTaps - 1 - first_tap) * kColumns));
    };
    // In the other order, the assembler cannot overlap the wider shape's.
    ForEachProduct([&](int m, int in_rows, int in_columns) {
      add(values_[m], m, 1, in_rows, in_columns);
      add(values_[m], m, 2, in_rows, in_columns);
    });
    // Only products of one shape are ordered without it.
    BeginProducts();
    using Halves = float[2][kPlaces];
    ForEachProduct([&](int m, int in_rows, int in_columns) {
      auto& halves = reinterpret_cast<Halves&>(values_[m]);
      add(halves[0], m, 0, in_rows, in_columns);
      add(halves[1], m, 3, in_rows, in_columns);
    });
  }

  float values_[kLines][kFragments / kLines * kPlaces];
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_SUMS_H_
