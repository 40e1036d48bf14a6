// Compares one directional derivative with central differences.
#ifndef PORTAFILTER_TOOLS_GRADCHECK_PROBE_H_
#define PORTAFILTER_TOOLS_GRADCHECK_PROBE_H_

#include <functional>

#include "core/data_type.h"
#include "core/status.h"

namespace portafilter {

// What a step either way showed. All are slopes.
struct Slopes {
  double analytic = 0;
  double central = 0;
  double bend = 0;   // How far the two one-sided slopes are apart.
  double noise = 0;  // What rounding may have added to `central`.
};

struct Probe {
  enum Verdict { kAgrees, kDiffers, kOnKink };

  Verdict verdict = kAgrees;
  Slopes slopes;
  double error = 0;  // Relative. Within the tolerance if it agrees.
};

// For a net that computes in float64 or in float32.
double GradientTolerance(DataType type);

// `measure` takes a step, relative to the size of the values. `typical` is the
// size of a typical slope, which keeps the error of a small one in proportion.
//
// A step across a kink (of Relu, or of MaxPool) gives a wrong slope, so shorter
// ones are tried. Only a slope that is smooth, and steady from one step to the
// next, can show the gradient wrong.
StatusOr<Probe> ProbeSlope(
    DataType type, double typical,
    const std::function<StatusOr<Slopes>(double step)>& measure);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_GRADCHECK_PROBE_H_
