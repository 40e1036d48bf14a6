#include <optional>
#include <utility>

#include "operators/arithmetic/binary.h"
#include "operators/arithmetic/function_job.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

struct Row {
  const char* type;
  const char* doc;
  FloatFunction::Kind kind;
  // Whether its results stay in the range of its arguments, and change little
  // when those are rounded.
  bool sixteen_bits = false;
  std::optional<NumberFunction> on_integers;
  std::vector<ArgSpec> args;
};

class FunctionOperator final : public Operator {
 public:
  FunctionOperator(FloatFunction function,
                   std::optional<NumberFunction> on_integers)
      : function_(function), on_integers_(on_integers) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[0];
    if (!IsFloat(x.type()))
      return RunOnNumbers(context, *on_integers_, x, *outputs[0]);
    return RunJob(context, FunctionJob{function_, x.type(), x.size(), x.data(),
                                       outputs[0]->mutable_data()});
  }

 private:
  FloatFunction function_;
  std::optional<NumberFunction> on_integers_;
};

Status AddFunction(Registry& registry, const Row& row) {
  Schema schema = {.type = row.type,
                   .doc = row.doc,
                   .inputs = {{"X", row.on_integers ? "Floats or integers."
                                                    : "A float tensor."}},
                   .outputs = {{"Y", "Of X's type and shape. May be X."}},
                   .args = row.args,
                   .infer = InferElementwise,
                   .in_place = OverFirstInput,
                   .traits = Always({.layout = LayoutRule::kElementwise,
                                     .sixteen_bits = row.sixteen_bits})};
  if (row.on_integers) {
    schema.infer = [](const Arguments&,
                      const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
      return inputs;
    };
  }
  return AddOnBothDevices(
      registry, std::move(schema),
      [row](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        FloatFunction function = {row.kind};
        for (size_t i = 0; i < row.args.size(); ++i) {
          (i == 0 ? function.alpha : function.scale) =
              static_cast<float>(args.Float(row.args[i].name));
        }
        return std::make_unique<FunctionOperator>(function, row.on_integers);
      });
}

}  // namespace

Status RegisterFunctions(Registry& registry) {
  using enum FloatFunction::Kind;
  constexpr char kAlphaDoc[] = "Minus the limit far below 0.";
  const Row rows[] = {
      {"Abs", "Computes the absolute value.", kAbs, true, NumberFunction::kAbs},
      {"Negative", "Computes `-X`.", kNegative, true,
       NumberFunction::kNegative},
      {"Sign", "Gives -1, 0 or 1, by the sign of X.", kSign, true,
       NumberFunction::kSign},
      {"Floor", "Rounds down.", kFloor},
      {"Ceil", "Rounds up.", kCeil},
      {"Round",
       "Rounds to the nearest whole number, and a tie to the even one.",
       kRound},
      {"Reciprocal", "Computes `1 / X`.", kReciprocal},
      {"Sqrt", "Computes the square root.", kSqrt, true},
      {"Exp", "Computes the exponential.", kExp},
      {"Log", "Computes the natural logarithm.", kLog},
      {"Sin", "Computes the sine.", kSin, true},
      {"Cos", "Computes the cosine.", kCos, true},
      {"Softplus", "Computes `log(1 + exp(X))`.", kSoftplus, true},
      {"Softsign", "Computes `X / (1 + abs(X))`.", kSoftsign, true},
      {"Mish", "Computes `X * Tanh(Softplus(X))`.", kMish, true},
      {"Elu",
       "Computes X where it is positive, and `alpha * (exp(X) - 1)` elsewhere.",
       kSelu,
       true,
       {},
       {{"alpha", ArgType::kFloat, kAlphaDoc, 1.0}}},
      {"Selu",
       "Computes `scale * Elu(X)`.",
       kSelu,
       true,
       {},
       {{"alpha", ArgType::kFloat, kAlphaDoc, 1.6732632423543772},
        {"scale", ArgType::kFloat, "The factor.", 1.0507009873554805}}}};
  for (const Row& row : rows) PF_RETURN_IF_ERROR(AddFunction(registry, row));
  return OkStatus();
}

}  // namespace portafilter
