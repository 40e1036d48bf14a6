// Operators on two operands that broadcast.
#ifndef PORTAFILTER_OPERATORS_ARITHMETIC_BINARY_H_
#define PORTAFILTER_OPERATORS_ARITHMETIC_BINARY_H_

#include <optional>
#include <utility>

#include "core/registry.h"
#include "operators/arithmetic/broadcast.h"
#include "operators/arithmetic/number_job.h"

namespace portafilter {

// An operator whose last two inputs are A and B.
class BroadcastingOperator : public Operator {
 public:
  explicit BroadcastingOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(broadcast_, AlignOperands(args_, inputs.end()[-2].shape,
                                                  inputs.back().shape));
    return OkStatus();
  }

 protected:
  const Arguments& args() const { return args_; }
  const Broadcast& broadcast() const { return broadcast_; }

 private:
  Arguments args_;
  Broadcast broadcast_;
};

// For Schema::infer: the operands and the result have one type, and no bool.
StatusOr<TensorSpecs> InferArithmetic(const Arguments& args,
                                      const TensorSpecs& inputs);

// With the traits of one that may run in 16 bits.
Schema BinarySchema(const char* type, const char* doc);

Status AddBinary(Registry& registry, Schema schema, NumberFunction function);

// The operand B, if it is repeated along all but the channel axis.
std::optional<std::vector<double>> PerChannelOperand(
    const ChannelAffineQuery& query);

// Sub, Div, Pow, Min, Max, Remainder and BroadcastPRelu.
Status RegisterBinaryArithmetic(Registry& registry);

// The comparisons, the logical operators and Where.
Status RegisterLogic(Registry& registry);

// Functions of one operand, from Abs to Softplus.
Status RegisterFunctions(Registry& registry);

// Computes a function that ignores B.
Status RunOnNumbers(const Context& context, NumberFunction function,
                    const Tensor& x, Tensor& y);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_ARITHMETIC_BINARY_H_
