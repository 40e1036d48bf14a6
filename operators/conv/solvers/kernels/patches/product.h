// A pass over windows that do not overlap, as one matrix product for each
// group: out(m, n) = sum over d of a(m, d) b(n, d). No matrix is copied: an
// element lies in its tensor at the sum of its row's and its column's offsets.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PRODUCT_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PRODUCT_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "operators/conv/solvers/common/tiled_solver.h"

namespace portafilter::patches {

// The rows or the columns of a matrix. An index is a number in a mixed radix,
// and each of its digits has a stride.
struct Dimension {
  static constexpr int kMostDigits = 4;
  struct Digit {
    int64_t radix = 1;
    int64_t stride = 0;
  };

  Dimension() = default;
  // Fastest first. Digits that carry on from one another are merged.
  Dimension(std::initializer_list<Digit> unmerged);

  // How many indices in a row are next to each other in memory.
  int64_t run() const { return digits[0].stride == 1 ? digits[0].radix : 1; }

  std::array<Digit, kMostDigits> digits;
  int count = 0;
  int64_t size = 1;
};

struct Matrix {
  Matrix Transposed() const { return {tensor, columns, rows, group_stride}; }

  // The most values, a power of two up to `most`, that one aligned access can
  // move along a row.
  int VectorLength(int most) const;

  Side tensor;  // kNone for W.
  Dimension rows, columns;
  int64_t group_stride;
};

struct Product {
  // For a problem whose windows lie inside X and do not overlap.
  explicit Product(const ConvProblem& problem);

  std::array<Matrix, 2> factors;  // a and b. Their columns are the depth.
  Matrix out;                     // Contiguous along its rows, if at all.
  // So many rows of `out` alternate in memory, value by value: a power of two.
  int interleaved = 1;
  int out_vector = 1;  // As VectorLength, with that taken into account.

  // The factor whose rows the bias, or its gradient, goes with.
  int biased = 0;
  // For each such row, its channel in the group. For the gradient, plus its tap
  // times the number of channels in all groups.
  Dimension bias_index;
  int bias_group_stride = 0;
  int bias_taps = 1;
};

// The tilings that fit in shared memory, most promising first.
std::vector<NamedPlan> ProductPlans(const ConvRequest& request,
                                    const Product& product);

}  // namespace portafilter::patches

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_PATCHES_PRODUCT_H_
