// What the two directions of FusedNorm share.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_LAYOUT_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_LAYOUT_H_

#include <cmath>
#include <cstdint>

#include "operators/common/indexing.h"
#include "operators/fused_norm/sweep.h"

namespace portafilter {

// A batch norm sees its batch as one sample, with a group for each channel.
struct NormLayout {
  int64_t groups() const { return shape.planes() / members; }
  // Of a group.
  PF_HOST_DEVICE double count() const {
    return static_cast<double>(shape.positions * members);
  }

  // The workspace holds the parts' sums, and then a pair for each plane.
  int64_t PartPairs() const { return shape.planes() * shape.MostParts(); }
  int64_t WorkspacePairs() const { return PartPairs() + shape.planes(); }

  SweepShape shape;
  int64_t members;  // The channels of a group.
  double epsilon;
};

// One row of the output `statistics`.
template <typename Real>
struct PlaneStatistics {
  static constexpr int kValues = 4;

  PF_HOST_DEVICE double InverseDeviation(double epsilon) const {
    return 1 / std::sqrt(variance + epsilon);
  }

  Real mean;
  Real variance;
  Real gain;
  Real shift;
};

// The norm's result. The gradient computes it again, and needs the same bits.
template <typename Real>
PF_HOST_DEVICE Real Normalized(Real x, Real gain, Real shift) {
  return std::fma(x, gain, shift);
}

// Each plane's sums, in parts. A sweep has left them, or a convolution.
template <typename Real>
struct PartSums {
  PF_HOST_DEVICE SumPair At(int64_t plane, int64_t part) const {
    if (given == nullptr) return swept[plane * parts.value() + part];
    const Real* const pair = given + 2 * (part * planes + plane);
    return {pair[0], pair[1]};
  }

  WideDivisor parts;
  const SumPair* swept;  // [planes, parts]
  const Real* given;     // [parts, planes, 2]
  int64_t planes;
};

// The statistics of a convolution, which take the place of the first sweep.
struct GivenSums {
  const void* values = nullptr;
  int64_t parts = 0;
};

// Runs the pass unless its sums are given.
template <typename Real, typename Backend, typename Pass>
StatusOr<PartSums<Real>> FindSums(const Backend& backend,
                                  const SweepShape& shape, const Pass& pass,
                                  const GivenSums& given, SumPair* workspace) {
  int64_t parts = given.parts;
  if (given.values == nullptr) {
    PF_ASSIGN_OR_RETURN(parts, Sweep(backend, shape, pass, workspace));
  }
  return PartSums<Real>{WideDivisor(parts), workspace,
                        static_cast<const Real*>(given.values), shape.planes()};
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_LAYOUT_H_
