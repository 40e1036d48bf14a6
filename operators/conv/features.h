// What a problem may have beyond a bare pass of the usual types. A solver names
// the features that it takes, so a new one cannot reach it by mistake.
#ifndef PORTAFILTER_OPERATORS_CONV_FEATURES_H_
#define PORTAFILTER_OPERATORS_CONV_FEATURES_H_

#include <cstdint>

#include "core/status.h"
#include "operators/conv/problem.h"

namespace portafilter {

// A set of those below.
using Features = uint32_t;

namespace feature {

inline constexpr Features kNone = 0;
inline constexpr Features kFloat64 = 1 << 0;
inline constexpr Features kBias = 1 << 1;
inline constexpr Features kResidual = 1 << 2;
inline constexpr Features kRelu = 1 << 3;  // Either of the two.
inline constexpr Features kOtherActivation = 1 << 4;
inline constexpr Features kSoftmax = 1 << 5;
inline constexpr Features kStepsBefore = 1 << 6;
inline constexpr Features kStepsAfter = 1 << 7;
inline constexpr Features kStatistics = 1 << 8;
inline constexpr Features kMixedTypes = 1 << 9;
inline constexpr Features kStrides = 1 << 10;
inline constexpr Features kJoinedInputs = 1 << 11;
inline constexpr Features kGradientSteps = 1 << 12;

// What a kernel gets from the shared epilogue.
inline constexpr Features kEpilogue =
    kBias | kResidual | kRelu | kOtherActivation;
// All that a plain problem may have.
inline constexpr Features kPlain = kEpilogue | kSoftmax | kFloat64;
// What FusedConvGradient may add to that, and what any fused operator may.
inline constexpr Features kGradientFusions =
    kStepsAfter | kGradientSteps | kStatistics;
inline constexpr Features kFusions =
    kGradientFusions | kStepsBefore | kJoinedInputs;

}  // namespace feature

// Unsupported names a feature of the problem that is not `taken`.
Status CheckFeatures(const ConvProblem& problem, Features taken);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_FEATURES_H_
