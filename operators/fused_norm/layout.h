// What the two directions of FusedNorm share.
#ifndef PORTAFILTER_OPERATORS_FUSED_NORM_LAYOUT_H_
#define PORTAFILTER_OPERATORS_FUSED_NORM_LAYOUT_H_

#include <cmath>
#include <cstdint>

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

// Adds up pairs[0, count), and gives every member of the team the total.
template <typename Team>
PF_HOST_DEVICE SumPair AddUp(const SumPair* pairs, int64_t count,
                             const Team& team) {
  SumPair total = {};
  for (int64_t i = team.first(); i < count; i += team.step()) {
    total.first += pairs[i].first;
    total.second += pairs[i].second;
  }
  return {team.Combine(total.first, Plus()),
          team.Combine(total.second, Plus())};
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FUSED_NORM_LAYOUT_H_
