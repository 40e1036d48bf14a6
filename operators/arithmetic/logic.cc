#include "operators/arithmetic/binary.h"
#include "operators/common/definition.h"

namespace portafilter {
namespace {

using enum NumberFunction;

Status CheckBool(const TensorSpec& input) {
  if (input.type == DataType::kBool) return OkStatus();
  return InvalidArgument("the type is ", input.type, "; expected bool");
}

Status AddPredicate(Registry& registry, const char* type, const char* test,
                    NumberFunction function) {
  const bool is_logical = function >= kAnd;
  Schema schema = BinarySchema(type, "");
  schema.doc = StrCat("Tells whether ", test, ", with broadcasting.");
  schema.inputs[0].doc =
      is_logical ? "A bool tensor." : "A tensor of any type.";
  schema.outputs = {{"Y", "A bool tensor."}};
  schema.infer = [is_logical](
                     const Arguments& args,
                     const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_RETURN_IF_ERROR(CheckOneType(inputs));
    if (is_logical) PF_RETURN_IF_ERROR(CheckBool(inputs[0]));
    PF_ASSIGN_OR_RETURN(const Broadcast shapes,
                        AlignOperands(args, inputs[0].shape, inputs[1].shape));
    return TensorSpecs{{DataType::kBool, shapes.result}};
  };
  schema.traits = Always({.layout = LayoutRule::kBroadcast});
  return AddBinary(registry, std::move(schema), function);
}

template <NumberFunction kFunction>
Status AddTest(Registry& registry, const char* type, const char* doc) {
  return AddOnBothDevices(
      registry,
      {.type = type,
       .doc = doc,
       .inputs = {{"X", "A tensor of any type."}},
       .outputs = {{"Y", "A bool tensor of X's shape."}},
       .infer = [](const Arguments&,
                   const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
         return TensorSpecs{{DataType::kBool, inputs[0].shape}};
       },
       .traits = Always({.layout = LayoutRule::kElementwise,
                         .acts_as = kFunction == kIsNan ? ActsAs::kIsNan
                                                        : ActsAs::kNothing})},
      Stateless([](const Arguments&, const Context& context, Inputs inputs,
                   Outputs outputs) {
        return RunOnNumbers(context, kFunction, *inputs[0], *outputs[0]);
      }));
}

StatusOr<TensorSpecs> InferWhere(const Arguments& /*args*/,
                                 const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckBool(inputs[0]).WithContext("the condition"));
  PF_RETURN_IF_ERROR(CheckOneType({inputs[1], inputs[2]}));
  PF_ASSIGN_OR_RETURN(const Broadcast values,
                      AlignAsNumPy(inputs[1].shape, inputs[2].shape));
  PF_ASSIGN_OR_RETURN(const Broadcast all,
                      AlignAsNumPy(inputs[0].shape, values.result));
  return TensorSpecs{{inputs[1].type, all.result}};
}

Status RunWhere(const Arguments& /*args*/, const Context& context,
                Inputs inputs, Outputs outputs) {
  Tensor& y = *outputs[0];
  WhereJob job = {.element_bytes = SizeOf(y.type()), .y = y.mutable_data()};
  for (int i = 0; i < 3; ++i) {
    PF_ASSIGN_OR_RETURN(const Broadcast shapes,
                        AlignAsNumPy(inputs[i]->shape(), y.shape()));
    job.indexes[i] = shapes.IndexOf(shapes.a);
    job.inputs[i] = inputs[i]->data();
  }
  return RunJob(context, job);
}

}  // namespace

Status RegisterLogic(Registry& registry) {
  constexpr struct {
    const char* type;
    const char* test;
    NumberFunction function;
  } kPredicates[] = {{"EQ", "`A == B`", kEqual},
                     {"NE", "`A != B`", kNotEqual},
                     {"LT", "`A < B`", kLess},
                     {"LE", "`A <= B`", kLessOrEqual},
                     {"GT", "`A > B`", kGreater},
                     {"GE", "`A >= B`", kGreaterOrEqual},
                     {"And", "both A and B hold", kAnd},
                     {"Or", "A or B holds", kOr},
                     {"Xor", "just one of A and B holds", kXor}};
  for (const auto& [type, test, function] : kPredicates) {
    PF_RETURN_IF_ERROR(AddPredicate(registry, type, test, function));
  }
  PF_RETURN_IF_ERROR(
      AddTest<kNot>(registry, "Not", "Tells where X is false, or 0."));
  PF_RETURN_IF_ERROR(
      AddTest<kIsNan>(registry, "IsNaN", "Tells where X is NaN."));
  return AddOnBothDevices(
      registry,
      {.type = "Where",
       .doc = "Takes A where the condition holds, and B elsewhere. All three "
              "broadcast as in NumPy.",
       .inputs = {{"condition", "A bool tensor."},
                  {"A", "A tensor of any type."},
                  {"B", "Of A's type."}},
       .outputs = {{"Y", "Of A's type."}},
       .infer = InferWhere,
       .traits = Always({.acts_as = ActsAs::kWhere})},
      Stateless(RunWhere));
}

}  // namespace portafilter
