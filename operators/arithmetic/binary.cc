#include "operators/arithmetic/binary.h"

#include <algorithm>
#include <cmath>

#include "operators/arithmetic/function_job.h"
#include "operators/arithmetic/term_sum.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

using enum NumberFunction;

class BinaryOperator final : public BroadcastingOperator {
 public:
  BinaryOperator(const Arguments& args, NumberFunction function)
      : BroadcastingOperator(args), function_(function) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& a = *inputs[0];
    const Tensor& b = *inputs[1];
    Tensor& y = *outputs[0];
    const Broadcast& shapes = broadcast();
    const auto run = [&]<typename Function>(Function) {
      return RunJob(context, MakeBinaryJob<Function>(shapes, a, b, y));
    };
    if (IsFloat(a.type()) && a.type() == b.type()) {
      if (function_ == kAdd) return run(Plus());
      if (function_ == kSub) return run(Minus());
      if (function_ == kMul) return run(Times());
      if (function_ == kDiv) return run(Over());
      if (function_ == kPow) return run(Power());
      if (function_ == kMin) return run(Smaller());
      if (function_ == kMax) return run(Larger());
      if (function_ == kPRelu) return run(Rectify());
    }
    return RunJob(context, NumberJob{function_,
                                     shapes.IndexOf(shapes.a),
                                     shapes.IndexOf(shapes.b),
                                     {a.type(), a.data()},
                                     {b.type(), b.data()},
                                     {y.type(), y.mutable_data()}});
  }

 private:
  NumberFunction function_;
};

Schema SubSchema() {
  Schema schema = BinarySchema("Sub", "Subtracts B from A, with broadcasting.");
  schema.traits = Always({.layout = LayoutRule::kBroadcast,
                          .sixteen_bits = true,
                          .channel_affine = [](const ChannelAffineQuery& query)
                              -> std::optional<ChannelAffine> {
                            auto terms = PerChannelOperand(query);
                            if (!terms) return std::nullopt;
                            for (double& term : *terms) term = -term;
                            return ChannelAffine{.shift = *terms};
                          }});
  return schema;
}

Schema DivSchema() {
  Schema schema = BinarySchema("Div",
                               "Divides A by B, with broadcasting. Integers "
                               "round towards zero, and give 0 "
                               "where B is 0.");
  schema.traits = Always(
      {.layout = LayoutRule::kBroadcast,
       .sixteen_bits = true,
       .channel_affine =
           [](const ChannelAffineQuery& query) -> std::optional<ChannelAffine> {
         auto factors = PerChannelOperand(query);
         if (!factors || std::ranges::count(*factors, 0.0) > 0) {
           return std::nullopt;
         }
         for (double& factor : *factors) factor = 1 / factor;
         return ChannelAffine{.scale = *factors};
       }});
  return schema;
}

// Caffe2's Pow may have its exponent as an argument.
Status AddPow(Registry& registry) {
  Schema schema =
      BinarySchema("Pow", "Raises A to the power of B, with broadcasting.");
  schema.inputs[1] = {"B", "Numbers of any type.", true};
  schema.args.push_back(
      {"exponent", ArgType::kFloat, "In place of B, for a float A."});
  schema.check = [](const Arguments& args) {
    if (args.Has("exponent") == (args.num_inputs() == 1))
      return CheckBroadcastArgs(args);
    return InvalidArgument("give either 'exponent' or a second input");
  };
  schema.infer = [](const Arguments& args, const TensorSpecs& inputs) {
    if (inputs.size() == 1) return InferElementwise(args, inputs);
    return InferArithmetic(args,
                           {inputs[0], {inputs[0].type, inputs[1].shape}});
  };
  // A square soon leaves the range of float16.
  schema.traits = [](const Arguments& args) {
    return Traits{.layout = args.num_inputs() == 1 ? LayoutRule::kElementwise
                                                   : LayoutRule::kBroadcast};
  };
  const OperatorFactory by_argument =
      Stateless([](const Arguments& args, const Context& context, Inputs inputs,
                   Outputs outputs) {
        const Tensor& x = *inputs[0];
        return RunJob(context,
                      FunctionJob{{FloatFunction::kPow,
                                   static_cast<float>(args.Float("exponent"))},
                                  x.type(),
                                  x.size(),
                                  x.data(),
                                  outputs[0]->mutable_data()});
      });
  return AddOnBothDevices(
      registry, std::move(schema),
      [=](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        if (args.num_inputs() == 1) return by_argument(args);
        return std::make_unique<BinaryOperator>(args, kPow);
      });
}

}  // namespace

StatusOr<TensorSpecs> InferArithmetic(const Arguments& args,
                                      const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneType(inputs));
  if (inputs[0].type == DataType::kBool) {
    return InvalidArgument("the type is bool; expected a float or an integer");
  }
  PF_ASSIGN_OR_RETURN(const Broadcast shapes,
                      AlignOperands(args, inputs[0].shape, inputs[1].shape));
  return TensorSpecs{{inputs[0].type, shapes.result}};
}

Schema BinarySchema(const char* type, const char* doc) {
  return {.type = type,
          .doc = doc,
          .inputs = {{"A", "Floats or integers."}, {"B", "Of A's type."}},
          .outputs = {{"Y", "May be an operand that is not repeated."}},
          .args = BroadcastArgSpecs(),
          .check = CheckBroadcastArgs,
          .infer = InferArithmetic,
          .in_place = OverAnyInput,
          .traits =
              Always({.layout = LayoutRule::kBroadcast, .sixteen_bits = true})};
}

Status AddBinary(Registry& registry, Schema schema, NumberFunction function) {
  return AddOnBothDevices(
      registry, std::move(schema),
      [function](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        return std::make_unique<BinaryOperator>(args, function);
      });
}

std::optional<std::vector<double>> PerChannelOperand(
    const ChannelAffineQuery& query) {
  const Shape& a = query.inputs[0].shape;
  StatusOr<Broadcast> shapes =
      AlignOperands(query.args, a, query.inputs[1].shape);
  if (!shapes.ok() || shapes->result != a) return std::nullopt;
  shapes->b[query.axis] = 1;
  if (NumElements(shapes->b) != 1) return std::nullopt;
  return query.parameters[0];
}

Status RunOnNumbers(const Context& context, NumberFunction function,
                    const Tensor& x, Tensor& y) {
  StridedIndex index;
  index.AddOuterAxis(x.size(), 1);
  const NumberReader reader = {x.type(), x.data()};
  return RunJob(context, NumberJob{function,
                                   index,
                                   index,
                                   reader,
                                   reader,
                                   {y.type(), y.mutable_data()}});
}

Status RegisterBinaryArithmetic(Registry& registry) {
  PF_RETURN_IF_ERROR(AddBinary(registry, SubSchema(), kSub));
  PF_RETURN_IF_ERROR(AddBinary(registry, DivSchema(), kDiv));
  PF_RETURN_IF_ERROR(AddPow(registry));
  constexpr struct {
    const char* type;
    const char* doc;
    NumberFunction function;
  } kOthers[] = {
      {"Min", "Takes the smaller of A and B, with broadcasting. NaN wins.",
       kMin},
      {"Max", "Takes the larger of A and B, with broadcasting. NaN wins.",
       kMax},
      {"BroadcastPRelu", "As `PRelu`, with slopes B that broadcast.", kPRelu},
      {"Remainder", "The remainder of A / B, with A's sign, as in C.",
       kRemainder},
      {"FloorRemainder", "The remainder of A / B, with B's sign, as in Python.",
       kFloorRemainder}};
  for (const auto& [type, doc, function] : kOthers) {
    PF_RETURN_IF_ERROR(AddBinary(registry, BinarySchema(type, doc), function));
  }
  return OkStatus();
}

}  // namespace portafilter
