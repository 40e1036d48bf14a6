// Either data pass, as one convolution from a source to the columns of a
// matrix product.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LAYER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LAYER_H_

#include <array>
#include <vector>

#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter::halo {

// The steps before the convolution. The usual ones are an optional scale, an
// optional shift and one function, and have a loop of their own.
struct Prologue {
  enum Function { kNone, kLinear, kLeaky, kRelu, kSilu, kSnake, kOther };

  static Prologue Of(const ConvSteps& steps);

  Function function = kNone;
  int scale_step = -1;
  int shift_step = -1;
  float slope = 0;  // Of kLeaky: above 0, and at most 1.
};

// A target in NCHW is written in runs of that many pixels.
inline constexpr int kPlanarRun = 4;

struct Layer {
  // Output i of the product holds positions i * phases + p - shift of the
  // target, for each phase p. Its tap t reads i * stride + t * dilation - pad.
  struct Axis {
    int source = 1;
    int target = 1;
    int taps = 1;
    int stride = 1;
    int dilation = 1;
    int pad = 0;
    int phases = 1;
    int shift = 0;
    // That many of the last phases have only zeros at tap 0.
    int short_phases = 0;
  };

  // Or why the problem is not of this solver's class.
  static StatusOr<Layer> Of(const ConvProblem& problem);

  int phases() const {
    return axes[0].phases * axes[1].phases * axes[2].phases;
  }
  int columns() const { return phases() * phase_columns; }

  // A pointwise layer is one line, and if it may, one sample.
  int samples;
  std::array<Axis, 3> axes;
  std::vector<InputPart> parts;
  // Then a box holds one frame, and the first part stands for all their
  // channels.
  bool joins_frames;
  // Whether a tile may span samples.
  bool mixes_samples;
  int channels;        // Of the target.
  int phase_columns;   // Those, rounded up to whole vectors.
  bool writes_planes;  // Whether the target is in NCHW.
};

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LAYER_H_
