// The convolution by its definition, in float64. It shares no code, not even
// index arithmetic, with what it checks.
#ifndef PORTAFILTER_TESTS_SUPPORT_CONV_REFERENCE_H_
#define PORTAFILTER_TESTS_SUPPORT_CONV_REFERENCE_H_

#include "gtest/gtest.h"
#include "operators/conv/problem.h"
#include "tests/support/values.h"

namespace portafilter {

// As ConvBuffers. `dw` and `db` are what is accumulated into.
struct ConvInputs {
  Values x, w, y, bias, residual, dw, db;
};

// Fills all that the problem reads.
ConvInputs RandomInputs(const ConvProblem& problem, Random& random);

// Each value with its natural size: its magnitude plus the root of the sum of
// its terms' squares. Rounding errors scale with that, whatever cancels.
struct Expected {
  Values values;
  Values sizes;
};

// Results that the problem does not have are empty.
struct ExpectedResults {
  Expected out, dw, db;
};

ExpectedResults ReferenceResults(const ConvProblem& problem,
                                 const ConvInputs& inputs);

// The error, over the natural size, that a few roundings explain.
double ConvTolerance(DataType type, bool tensor_cores);

// A NaN must be matched by a NaN. Values before `nan_allowed_until` may be NaN
// where none is expected.
testing::AssertionResult Matches(const Values& actual, const Expected& expected,
                                 double tolerance,
                                 size_t nan_allowed_until = 0);

// Sets one axis, with the output size that those pads give. An input that is
// too short for the kernel is lengthened.
ConvAxis MakeAxis(int64_t in, int64_t kernel, int64_t stride, int64_t dilation,
                  int64_t head, int64_t tail);

// Gives `problem` a random one of the passes and options that operators and
// rewrites ask for.
void RandomizePasses(Random& random, ConvProblem& problem);

// A small problem of any rank, order, type, grouping, padding and alignment.
ConvProblem RandomProblem(Random& random);

// Gives a data pass some steps, statistics, and joined inputs whose channels
// are multiples of `channel_step`.
void RandomizeFusions(Random& random, int channel_step, ConvProblem& problem);

// Gives one the steps and statistics of a gradient on its way to a norm.
void RandomizeGradientSteps(Random& random, ConvProblem& problem);

// RandomProblem with steps, statistics, or other types and strides.
ConvProblem RandomOpenProblem(Random& random);

// Any but the identity.
Activation RandomActivation(Random& random);
Activation RandomPointwiseActivation(Random& random);

// Conv's, for Op.
std::string ActivationArguments(Activation activation);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_SUPPORT_CONV_REFERENCE_H_
