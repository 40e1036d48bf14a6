// The least time in which an H100 SXM could compute a problem.
#ifndef PORTAFILTER_OPERATORS_CONV_FLOOR_H_
#define PORTAFILTER_OPERATORS_CONV_FLOOR_H_

#include "core/cuda/runtime.h"
#include "operators/conv/problem.h"

namespace portafilter {

// At the measured rate of a device-to-device copy, reads and writes together.
double MicrosecondsToMove(double bytes);

// The larger of the direct convolution's work at the tensor cores' rate, and
// moving each tensor once.
double FloorMicroseconds(const ConvProblem& problem);

// Whether to pack the filter once, into that many bytes. A second copy of a
// large one is not worth its memory if packing on each run adds little to the
// floor.
bool KeepsPackedFilter(const ConvProblem& problem, size_t bytes);

// How many times faster than those floors that GPU may be, and at least 1.
double SpeedOverFloor(const GpuInfo& gpu);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_FLOOR_H_
