// Matrix products on the CPU whose error does not grow with their depth.
#ifndef PORTAFILTER_OPERATORS_COMMON_LONG_PRODUCT_H_
#define PORTAFILTER_OPERATORS_COMMON_LONG_PRODUCT_H_

#include <algorithm>

#include "Eigen/Core"

namespace portafilter {

template <typename Real>
using RowMajorMatrix =
    Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Multiplies slices of the depth in Real, at that type's speed, and adds them
// up in float64. Keeps its scratch memory between calls.
template <typename Real>
class LongProduct {
 public:
  // sums += a * b, where `sums` holds doubles.
  template <typename A, typename B, typename Sums>
  void Add(const A& a, const B& b, Sums&& sums) {
    for (Eigen::Index first = 0; first < a.cols(); first += kSliceDepth) {
      const Eigen::Index depth = std::min(kSliceDepth, a.cols() - first);
      slice_.noalias() =
          a.middleCols(first, depth) * b.middleRows(first, depth);
      sums += slice_.template cast<double>();
    }
  }

  // result = a * b.
  template <typename A, typename B>
  void Assign(const A& a, const B& b, RowMajorMatrix<Real>& result) {
    if (sizeof(Real) == sizeof(double) || a.cols() <= kSliceDepth) {
      result.noalias() = a * b;
      return;
    }
    sums_.setZero(a.rows(), b.cols());
    Add(a, b, sums_);
    result = sums_.template cast<Real>();
  }

 private:
  static constexpr Eigen::Index kSliceDepth = 128;

  RowMajorMatrix<Real> slice_;
  RowMajorMatrix<double> sums_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_LONG_PRODUCT_H_
