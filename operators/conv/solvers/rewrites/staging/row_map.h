// The index arithmetic of RowsOfImage, for kernels.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_ROW_MAP_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_ROW_MAP_H_

#include "core/cuda/divisor.h"
#include "operators/conv/solvers/rewrites/staging/rows.h"

namespace portafilter {

// A "pixel" counts the image's positions through the whole batch.
class RowMap {
 public:
  explicit RowMap(const RowsOfImage& form)
      : folds_(form.folds()), all_phases_(form.phases()) {
    for (int a = 0; a < 3; ++a) {
      const FoldedAxis& axis = form.axes[a];
      axes_[a] = {Divisor(axis.size), Divisor(axis.macropixels),
                  Divisor(axis.phases), static_cast<int>(axis.shift)};
    }
  }

  // Negative if the pixel has no row.
  __device__ __forceinline__ int RowOf(int pixel) const {
    if (!folds_) return pixel;
    int macropixel = 0;
    int phase = 0;
    int macropixel_step = 1;
    int phase_step = 1;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes_[a];
      const auto [rest, position] = axis.size.Divide(pixel);
      if (position + axis.shift < 0) return -1;
      const auto [c, p] = axis.phases.Divide(position + axis.shift);
      if (c >= axis.macropixels.value()) return -1;
      macropixel += c * macropixel_step;
      phase += p * phase_step;
      macropixel_step *= axis.macropixels.value();
      phase_step *= axis.phases.value();
      pixel = rest;
    }
    return (pixel * macropixel_step + macropixel) * phase_step + phase;
  }

  __device__ __forceinline__ bool HasPixel(int row) const {
    auto [macropixel, phase] = all_phases_.Divide(row);
    bool inside = true;
#pragma unroll
    for (int a = 2; a >= 0; --a) {
      const Axis& axis = axes_[a];
      const auto macropixels = axis.macropixels.Divide(macropixel);
      const auto phases = axis.phases.Divide(phase);
      const int position = macropixels.remainder * axis.phases.value() +
                           phases.remainder - axis.shift;
      inside = inside && position >= 0 && position < axis.size.value();
      macropixel = macropixels.quotient;
      phase = phases.quotient;
    }
    return inside;
  }

 private:
  struct Axis {
    Divisor size;
    Divisor macropixels;
    Divisor phases;
    int shift;
  };

  bool folds_;
  Divisor all_phases_;
  Axis axes_[3];
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_STAGING_ROW_MAP_H_
