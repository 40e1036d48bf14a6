#include "operators/fill/fill_schema.h"

#include <span>
#include <string>
#include <utility>

#include "operators/common/definition.h"
#include "operators/common/type_numbers.h"

namespace portafilter {

StatusOr<DataType> ParseFillType(const Arguments& args) {
  if (!args.Has("dtype")) {
    return args.HasInt("value") ? DataType::kInt64 : DataType::kFloat32;
  }
  for (const auto& [number, type] : kTypeNumbers) {
    if (number == args.Int("dtype")) return type;
  }
  return InvalidArgument("argument 'dtype' is ", args.Int("dtype"),
                         "; expected one of ", ListTypeNumbers());
}

Status CheckFillArgs(const Arguments& args) {
  if (args.num_inputs() > 0 && !args.Ints("shape").empty()) {
    return InvalidArgument("give either 'shape' or an input, not both");
  }
  // Ignoring these would silently give another shape than Caffe2's.
  if (args.Bool("input_as_shape") || !args.Ints("extra_shape").empty()) {
    return InvalidArgument(
        "'input_as_shape' and 'extra_shape' are not supported; give 'shape'");
  }
  PF_RETURN_IF_ERROR(
      CheckShape(args.Ints("shape")).WithContext("argument 'shape'"));
  return ParseFillType(args).status();
}

StatusOr<TensorSpecs> InferFill(const Arguments& args,
                                const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(const DataType type, ParseFillType(args));
  const std::span<const int64_t> shape =
      inputs.empty() ? args.Ints("shape") : inputs[0].shape;
  return TensorSpecs{{type, Shape(shape.begin(), shape.end())}};
}

Schema FillSchema(const char* type, const char* doc,
                  std::vector<ArgSpec> args) {
  args.insert(args.end(), {{"shape", ArgType::kInts,
                            "The output's shape; rank 0 by default."},
                           {"input_as_shape", ArgType::kInt, "Must be 0."},
                           {"extra_shape", ArgType::kInts, "Must be empty."}});
  return {.type = type,
          .doc = doc,
          .inputs = {{.name = "like",
                      .doc = "In place of `shape`: a tensor of that shape.",
                      .optional = true}},
          .outputs = {{"Y", "The filled tensor. May be the input."}},
          .args = std::move(args),
          .check = CheckFillArgs,
          .infer = InferFill,
          .in_place = OverFirstInput,
          // The output does not depend on the input's values.
          .gradient = [](GradientBuilder&) { return OkStatus(); }};
}

Schema FloatFillSchema(const char* type, const char* doc,
                       std::vector<ArgSpec> args) {
  args.push_back(
      {"dtype", ArgType::kInt,
       "The type: 1 (float32), 12 (float16), 13 (float64) or 16 (bfloat16).",
       1});
  Schema schema = FillSchema(type, doc, std::move(args));
  schema.check = [](const Arguments& given) {
    PF_RETURN_IF_ERROR(CheckFillArgs(given));
    PF_ASSIGN_OR_RETURN(const DataType filled, ParseFillType(given));
    return CheckOneFloatType({{filled}}).WithContext("argument 'dtype'");
  };
  return schema;
}

}  // namespace portafilter
