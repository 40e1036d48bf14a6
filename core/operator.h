// The interface that an operator's implementation fulfils.
#ifndef PORTAFILTER_CORE_OPERATOR_H_
#define PORTAFILTER_CORE_OPERATOR_H_

#include <functional>
#include <memory>
#include <span>

#include "core/arguments.h"
#include "core/device.h"
#include "core/schema.h"
#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

using Inputs = std::span<const Tensor* const>;
using Outputs = std::span<Tensor* const>;

// Computes one operator on one device. The executor has checked all that the
// schema states and has sized the outputs, so an implementation only computes.
// One thread at a time uses an instance, though not always the same one.
class Operator {
 public:
  virtual ~Operator() = default;

  // Called before the first Run, and again whenever the specs change.
  virtual Status Prepare(const TensorSpecs& /*inputs*/,
                         const TensorSpecs& /*outputs*/) {
    return OkStatus();
  }

  // Called before the first Run. The input will hold the same values for as
  // long as it keeps its address, so what follows from them may be kept.
  virtual void AssumeConstant(int /*input*/) {}

  // Writes the outputs, or queues that on the context's stream. The context's
  // device is current. Tensors may have no elements.
  virtual Status Run(const Context& context, Inputs inputs,
                     Outputs outputs) = 0;
};

// An Unsupported error passes the definition on to the next engine. Any other
// error is final.
using OperatorFactory =
    std::function<StatusOr<std::unique_ptr<Operator>>(const Arguments&)>;

// The factory of an operator whose constructor takes the Arguments.
template <typename Implementation>
StatusOr<std::unique_ptr<Operator>> MakeOperator(const Arguments& args) {
  return std::make_unique<Implementation>(args);
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_OPERATOR_H_
