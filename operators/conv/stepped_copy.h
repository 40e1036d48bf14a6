// Runs steps as a pass of their own, on tensors of any form and either device.
#ifndef PORTAFILTER_OPERATORS_CONV_STEPPED_COPY_H_
#define PORTAFILTER_OPERATORS_CONV_STEPPED_COPY_H_

#include <array>
#include <cstdint>

#include "operators/conv/problem.h"

namespace portafilter {

// Copies `from` to some channels or positions of `to`, by way of the steps.
struct SteppedCopy {
  // From one part of the input to the whole, which is of the plain problem.
  static SteppedCopy Before(const ConvProblem& problem,
                            const ConvBuffers& buffers, const InputPart& part,
                            const void* whole) {
    return SteppedCopy{problem.ViewOf(part.tensor).At(buffers.at(part.tensor)),
                       problem.Plain().ViewOf(problem.input()).At(whole),
                       part.first_channel, part.first_position, problem.before}
        .WithOperands(problem, buffers, OperandBefore);
  }

  // From the plain problem's output, which may be the same tensor.
  static SteppedCopy After(const ConvProblem& problem,
                           const ConvBuffers& buffers, const void* plain) {
    return SteppedCopy{problem.Plain().ViewOf(ConvTensor::kOut).At(plain),
                       problem.ViewOf(ConvTensor::kOut).At(buffers.out), 0, 0,
                       problem.after}
        .WithOperands(problem, buffers,
                      [&](int i) { return problem.ReadAfter(i); });
  }

  template <typename Operand>
  SteppedCopy WithOperands(const ConvProblem& problem,
                           const ConvBuffers& buffers, const Operand& operand) {
    for (int i = 0; i < kMostSteps; ++i) {
      operands[i] = problem.ViewOf(operand(i)).At(buffers.at(operand(i)));
    }
    return *this;
  }

  template <typename Real>
  PF_HOST_DEVICE void CopyElement(int64_t index) const {
    Layout::Coordinates at = from.layout().Locate(index);
    at.channel += first_channel;
    at.position += first_position;
    Real value = from.Get<Real>(index);
    for (int i = 0; i < kMostSteps && steps[i].kind != ConvStep::kNone; ++i) {
      value = steps[i].Apply(value, to.layout(), at, [&](int64_t element) {
        return operands[i].Get<Real>(element);
      });
    }
    to.Set(to.layout().Index(at.sample, at.channel, at.position), value);
  }

  TensorView from, to;
  int64_t first_channel = 0;
  int64_t first_position = 0;
  ConvSteps steps = {};
  std::array<TensorView, kMostSteps> operands = {};
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_STEPPED_COPY_H_
