// The index arithmetic of RowsOfImage, for kernels.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_STAGING_ROW_MAP_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_STAGING_ROW_MAP_H_

#include "core/cuda/divisor.h"
#include "operators/conv/solvers/staging/rows.h"

namespace portafilter {

// A "place" counts the image's positions through the whole batch.
class RowMap {
 public:
  explicit RowMap(const RowsOfImage& form)
      : folds_(form.folds()), all_phases_(form.phases()) {
    for (int a = 0; a < 3; ++a) {
      const FoldedAxis& axis = form.axes[a];
      axes_[a] = {Divisor(axis.size), Divisor(axis.cells), Divisor(axis.phases),
                  static_cast<int>(axis.shift)};
    }
  }

  // Negative if the place has no row.
  __device__ __forceinline__ int RowOf(int place) const {
    if (!folds_) return place;
    int cell = 0;
    int phase = 0;
    int cell_step = 1;
    int phase_step = 1;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes_[a];
      const auto [rest, position] = axis.size.Divide(place);
      if (position + axis.shift < 0) return -1;
      const auto [c, p] = axis.phases.Divide(position + axis.shift);
      if (c >= axis.cells.value()) return -1;
      cell += c * cell_step;
      phase += p * phase_step;
      cell_step *= axis.cells.value();
      phase_step *= axis.phases.value();
      place = rest;
    }
    return (place * cell_step + cell) * phase_step + phase;
  }

  __device__ __forceinline__ bool HasPlace(int row) const {
    auto [cell, phase] = all_phases_.Divide(row);
    bool inside = true;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes_[a];
      const auto cells = axis.cells.Divide(cell);
      const auto phases = axis.phases.Divide(phase);
      const int position =
          cells.remainder * axis.phases.value() + phases.remainder - axis.shift;
      inside = inside && position >= 0 && position < axis.size.value();
      cell = cells.quotient;
      phase = phases.quotient;
    }
    return inside;
  }

 private:
  struct Axis {
    Divisor size;
    Divisor cells;
    Divisor phases;
    int shift;
  };

  bool folds_;
  Divisor all_phases_;
  Axis axes_[3];
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_STAGING_ROW_MAP_H_
