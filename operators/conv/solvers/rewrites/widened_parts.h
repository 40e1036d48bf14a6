// A 16-bit filter gradient in parts, for `batch_split`.
//
// A solver rounds dW to the tensors' type, so parts in 16 bits would each lose
// what float32 sums promise to keep. Each part therefore runs on float32 copies
// of its X and Y. TF32 holds both 16-bit types exactly.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_WIDENED_PARTS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_WIDENED_PARTS_H_

#include <cstddef>
#include <optional>
#include <string>

#include "operators/conv/solver.h"

namespace portafilter {

// The config of the largest parts that fit in `bytes`: "3" for that many
// samples, or "1r40" for that many rows of Y where one sample is too large.
std::optional<std::string> WidenedPartsThatFit(const ConvProblem& problem,
                                               size_t bytes);

// The problem is dW alone.
StatusOr<ConvPlan> PlanWidenedParts(const ConvProblem& problem,
                                    const std::string& config,
                                    InnerPlanner& inner);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_REWRITES_WIDENED_PARTS_H_
