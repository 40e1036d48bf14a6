#include "operators/layout/cast.h"

#include <string>

#include "core/gradient.h"
#include "operators/common/definition.h"
#include "operators/layout/cast_job.h"

namespace portafilter {
namespace {

// As in TensorProto.DataType.
constexpr struct {
  int number;
  const char* name;
  const char* short_name;
  DataType type;
} kTargets[] = {{1, "float", "f32", DataType::kFloat32},
                {12, "float16", "f16", DataType::kFloat16},
                {13, "double", "f64", DataType::kFloat64},
                {16, "bfloat16", "bf16", DataType::kBFloat16}};

StatusOr<DataType> ParseTarget(const Arguments& args) {
  const std::string given =
      args.HasInt("to") ? StrCat(args.Int("to")) : args.String("to");
  const std::string word = ToLower(given);
  for (const auto& [number, name, short_name, type] : kTargets) {
    if (word == StrCat(number) || word == name || word == short_name ||
        word == NameOf(type)) {
      return type;
    }
  }
  return InvalidArgument("argument 'to' is '", given,
                         "'; expected 1 (FLOAT), 12 (FLOAT16), 13 (DOUBLE) or "
                         "16 (BFLOAT16)");
}

StatusOr<TensorSpecs> InferCast(const Arguments& args,
                                const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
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
  return RunJob(context, CastJob{x.type(), y.type(), x.size(), x.data(),
                                 y.mutable_data()});
}

}  // namespace

Status RegisterCast(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      {.type = "Cast",
       .doc = "Rounds a float tensor to another float type. From float64 to a "
              "16-bit type it goes through float32.",
       .inputs = {{"X", "A float tensor."}},
       .outputs = {{"Y", "Of X's shape."}},
       .args = {{.name = "to",
                 .type = ArgType::kIntOrString,
                 .doc = "1 or `FLOAT`, 12 or `FLOAT16`, 13 or `DOUBLE`, 16 or "
                        "`BFLOAT16`.",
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
           }},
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
