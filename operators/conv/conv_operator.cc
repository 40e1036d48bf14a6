#include "operators/conv/conv_operator.h"

#include <bitset>
#include <memory>
#include <utility>

#include "operators/conv/shapes.h"

namespace portafilter {
namespace {

class ConvOperator final : public Operator {
 public:
  ConvOperator(ConvSettings settings, ConvRunner runner)
      : settings_(std::move(settings)), runner_(std::move(runner)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& /*outputs*/) override {
    PF_ASSIGN_OR_RETURN(const InferredConv conv, InferConv(settings_, inputs));
    problem_ = conv.problem;
    problem_.constant_filter = !settings_.kind.gradient && is_constant_[1] &&
                               (!problem_.bias || is_constant_[2]);
    return OkStatus();
  }

  void AssumeConstant(int input) override { is_constant_.set(input); }

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const ConvBuffers buffers = Bind(inputs, outputs);
    problem_.alignment = buffers.alignment();
    return runner_(context, problem_, buffers);
  }

 private:
  ConvBuffers Bind(Inputs inputs, Outputs outputs) const {
    const auto output = [&](int index) {
      return index < 0 ? nullptr : outputs[index]->mutable_data();
    };
    ConvBuffers buffers = {.x = inputs[0]->data(), .w = inputs[1]->data()};
    if (settings_.kind.gradient) {
      buffers.y = inputs[2]->data();
      buffers.out = output(settings_.outputs.input);
      buffers.dw = output(settings_.outputs.filter);
      buffers.db = output(settings_.outputs.bias);
    } else {
      buffers.bias = problem_.bias ? inputs[2]->data() : nullptr;
      buffers.residual = problem_.residual ? inputs[3]->data() : nullptr;
      buffers.out = output(0);
    }
    if (settings_.kind.transposed) std::swap(buffers.x, buffers.y);
    return buffers;
  }

  ConvSettings settings_;
  ConvRunner runner_;
  ConvProblem problem_;
  std::bitset<4> is_constant_;
};

}  // namespace

OperatorFactory ConvFactory(ConvKind kind,
                            ConvRunner (*make_runner)(const ConvSettings&)) {
  return [=](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
    PF_ASSIGN_OR_RETURN(const ConvSettings settings,
                        ParseConvSettings(args, kind));
    return std::make_unique<ConvOperator>(settings, make_runner(settings));
  };
}

}  // namespace portafilter
