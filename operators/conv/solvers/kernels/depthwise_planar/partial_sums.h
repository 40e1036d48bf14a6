// How blocks share the work on a filter's gradient.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_PARTIAL_SUMS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_PARTIAL_SUMS_H_

#include <algorithm>
#include <cstdint>

#include "operators/conv/solver.h"
#include "operators/conv/solvers/common/results.h"

namespace portafilter::planar {

// Rows of floats in the workspace, each with all of dW and then all of db.
class PartialSums {
 public:
  explicit PartialSums(const ConvProblem& problem)
      : problem_(problem),
        weights_(problem.geometry.w_size()),
        biases_(problem.has_bias_gradient()
                    ? problem.layout(problem.sums).channels
                    : 0) {}

  int64_t stride() const { return weights_ + biases_; }
  size_t Bytes(int64_t rows) const { return rows * stride() * sizeof(float); }
  int64_t MostRows(const ConvPolicy& policy) const {
    return static_cast<int64_t>(policy.effective_limit() / Bytes(1));
  }

  Status Reduce(int64_t rows, const ConvBuffers& buffers,
                const ConvLaunch& launch) const {
    const auto* partials = reinterpret_cast<const float*>(launch.workspace);
    return ReduceGradients(problem_, {partials, rows, stride()},
                           {partials + weights_, rows, stride()}, buffers,
                           launch.stream);
  }

 private:
  ConvProblem problem_;
  int64_t weights_;
  int64_t biases_;
};

// The number of parts, from 1 to `most`, that finishes first if each adds
// `blocks_per_part` blocks of block_cost(parts), and `slots` run at a time.
template <typename Cost>
int64_t ChooseParts(int64_t most, int64_t blocks_per_part, int64_t slots,
                    const Cost& block_cost) {
  constexpr int kMostWaves = 8;
  const auto cost = [&](int64_t parts) {
    return static_cast<double>(CeilDiv(parts * blocks_per_part, slots)) *
           block_cost(parts);
  };
  int64_t best = 1;
  for (int waves = 1; waves <= kMostWaves; ++waves) {
    const int64_t parts = std::min(most, waves * slots / blocks_per_part);
    if (parts > 1 && cost(parts) < cost(best)) best = parts;
  }
  return best;
}

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_PARTIAL_SUMS_H_
