// A sweep's tensors, as independent random integers, and a full comparison with
// the convolution by its definition. The check before a plan's first use has
// other data and another reference, so each would show what the other misses.
#ifndef PORTAFILTER_TESTS_OPERATORS_CONV_SWEEP_INTEGER_LAYER_H_
#define PORTAFILTER_TESTS_OPERATORS_CONV_SWEEP_INTEGER_LAYER_H_

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "core/device.h"
#include "core/status.h"
#include "tests/operators/conv/sweep/draw.h"

namespace portafilter {

class IntegerLayer {
 public:
  // Gives memory that is aligned to 256, for a size that is a multiple of it.
  using Allocator = std::function<StatusOr<std::shared_ptr<void>>(size_t)>;

  // Results start as NaN, unless they are to be accumulated into.
  static StatusOr<IntegerLayer> Create(const Context& context,
                                       const SweepCase& test,
                                       const Allocator& allocate);

  void* data(SweepTensor tensor) const { return tensors_[tensor]; }
  ConvBuffers buffers() const {
    return {data(kX),        data(kW),   data(kY),  data(kBias),
            data(kResidual), data(kOut), data(kDw), data(kDb)};
  }

  // Waits for the stream. An error gives one of the values that are wrong.
  Status Compare() const;

 private:
  IntegerLayer() = default;

  Context context_;
  SweepCase test_;
  std::vector<std::shared_ptr<void>> memory_;
  std::array<void*, kTensorCount> tensors_ = {};
  // The same values channels-first. For the output, room for its sums.
  std::array<void*, kTensorCount> integers_ = {};
  void* mismatch_ = nullptr;
};

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_OPERATORS_CONV_SWEEP_INTEGER_LAYER_H_
