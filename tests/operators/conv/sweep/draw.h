// Seeded layers for the sweeps, of the kinds on which kernels go wrong.
#ifndef PORTAFILTER_TESTS_OPERATORS_CONV_SWEEP_DRAW_H_
#define PORTAFILTER_TESTS_OPERATORS_CONV_SWEEP_DRAW_H_

#include <array>
#include <cstdint>

#include "operators/conv/policy.h"
#include "operators/conv/problem.h"

namespace portafilter {

// In the order of ConvBuffers.
enum SweepTensor { kX, kW, kY, kBias, kResidual, kOut, kDw, kDb, kTensorCount };

// One call of one of the four operators.
struct SweepCase {
  // How a tensor lies in memory.
  struct Placement {
    Order order;
    int offset_bytes;  // From a multiple of 256.
  };

  bool is_gradient() const {
    return problem.writes != (transposed ? Side::kX : Side::kY);
  }

  uint64_t seed = 0;
  ConvProblem problem;
  ConvPolicy policy;
  bool transposed = false;
  int rank = 2;
  std::array<int64_t, 3> tail_pads = {};
  std::array<Placement, kTensorCount> placements = {};
};

// The layer has between a thousandth of `most_products` and all of them in each
// pass, as far as its kind allows.
SweepCase DrawCase(uint64_t seed, double most_products);

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_OPERATORS_CONV_SWEEP_DRAW_H_
