#include "operators/layout/cast.h"

#include <string>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/common/type_numbers.h"
#include "operators/layout/cast_job.h"

namespace portafilter {
namespace {

StatusOr<DataType> ParseTarget(const Arguments& args) {
  constexpr std::pair<std::string_view, DataType> kOtherNames[] = {
      {"float", DataType::kFloat32},  {"f32", DataType::kFloat32},
      {"f16", DataType::kFloat16},    {"bf16", DataType::kBFloat16},
      {"double", DataType::kFloat64}, {"f64", DataType::kFloat64}};
  const std::string given =
      args.HasInt("to") ? StrCat(args.Int("to")) : args.String("to");
  const std::string word = ToLower(given);
  for (const auto& [number, type] : kTypeNumbers) {
    if (word == StrCat(number) || word == NameOf(type)) return type;
  }
  for (const auto& [name, type] : kOtherNames) {
    if (word == name) return type;
  }
  return InvalidArgument("argument 'to' is '", given, "'; expected one of ",
                         ListTypeNumbers());
}

StatusOr<TensorSpecs> InferCast(const Arguments& args,
                                const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const DataType type, ParseTarget(args));
  return TensorSpecs{{type, inputs[0].shape}};
}

StatusOr<TensorSpecs> InferCastGradient(const Arguments& /*args*/,
                                        const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[0]}));
  PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[1]}));
  PF_RETURN_IF_ERROR(CheckShapeIs("dY", inputs[0], inputs[1].shape));
  return TensorSpecs{inputs[1]};
}

Status RunCast(const Arguments& /*args*/, const Context& context, Inputs inputs,
               Outputs outputs) {
  const Tensor& x = *inputs[0];
  Tensor& y = *outputs[0];
  if (!IsFloat(x.type()) || !IsFloat(y.type())) {
    return RunJob(context, NumberCastJob{x.size(),
                                         {x.type(), x.data()},
                                         {y.type(), y.mutable_data()}});
  }
  return RunJob(context, CastJob{x.type(), y.type(), x.size(), x.data(),
                                 y.mutable_data()});
}

}  // namespace

Status RegisterCast(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      {.type = "Cast",
       .doc = "Converts a tensor to another type. From float64 to a 16-bit "
              "type it goes through float32. To an integer, a float is rounded "
              "towards zero and limited to the range, and an integer wraps.",
       .inputs = {{"X", "A tensor of any type."}},
       .outputs = {{"Y", "Of X's shape."}},
       .args = {{.name = "to",
                 .type = ArgType::kIntOrString,
                 .doc = StrCat("The type, by its number or name: ",
                               ListTypeNumbers(), "."),
                 .required = true}},
       .check =
           [](const Arguments& args) { return ParseTarget(args).status(); },
       .infer = InferCast,
       .gradient =
           [](GradientBuilder& builder) {
             builder
                 .Emit("CastGradient",
                       {builder.output_gradient(0), builder.input(0)},
                       {builder.InputGradient(0)})
                 .RemoveAll();
             return OkStatus();
           },
       .traits = Always({.copies_if_alike = true})},
      Stateless(RunCast)));
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      {.type = "CastLike",
       .doc = "As `Cast`, to the type of another tensor.",
       .inputs = {{"X", "A tensor of any type."}, {"like", "Any tensor."}},
       .outputs = {{"Y", "Of X's shape."}},
       .infer = [](const Arguments&,
                   const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
         return TensorSpecs{{inputs[1].type, inputs[0].shape}};
       },
       .traits = Always({.copies_if_alike = true,
                         .outline_inputs = {1},
                         .type_inputs = {1}})},
      Stateless(RunCast)));
  return AddOnBothDevices(
      registry,
      {.type = "CastGradient",
       .doc = "The gradient of `Cast`.",
       .inputs = {{"dY", "The gradient of the forward output."},
                  {"X", "The forward input, for its type."}},
       .outputs = {{"dX", "The gradient of X."}},
       .infer = InferCastGradient},
      Stateless(RunCast));
}

}  // namespace portafilter
