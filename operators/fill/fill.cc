#include "operators/fill/fill.h"

#include <cmath>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "operators/common/definition.h"
#include "operators/common/job.h"
#include "operators/fill/jobs.h"

namespace portafilter {
namespace {

// The numbers are those of TensorProto.DataType.
constexpr std::pair<int, DataType> kTypeNumbers[] = {
    {1, DataType::kFloat32},  {2, DataType::kInt32},
    {5, DataType::kBool},     {6, DataType::kUint8},
    {7, DataType::kInt8},     {8, DataType::kUint16},
    {9, DataType::kInt16},    {10, DataType::kInt64},
    {12, DataType::kFloat16}, {13, DataType::kFloat64},
    {16, DataType::kBFloat16}};

StatusOr<DataType> ParseFillType(const Arguments& args) {
  if (!args.Has("dtype")) {
    return args.HasInt("value") ? DataType::kInt64 : DataType::kFloat32;
  }
  std::vector<std::string> choices;
  for (const auto& [number, type] : kTypeNumbers) {
    if (number == args.Int("dtype")) return type;
    choices.push_back(StrCat(number, " (", type, ")"));
  }
  return InvalidArgument("argument 'dtype' is ", args.Int("dtype"),
                         "; expected one of ", StrJoin(choices, ", "));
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

// `args` are the fill's own, to which those of all fills are added.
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

template <typename T>
StatusOr<T> ParseValue(const Arguments& args, DataType type) {
  const double real = args.Float("value");
  if constexpr (std::is_integral_v<T>) {
    const bool whole = args.HasInt("value") ||
                       (real == std::trunc(real) && std::abs(real) < 0x1p63);
    if (whole) {
      const int64_t value =
          args.HasInt("value") ? args.Int("value") : static_cast<int64_t>(real);
      if (type == DataType::kBool) return T{value != 0};
      if (std::in_range<T>(value)) return static_cast<T>(value);
    }
    return InvalidArgument("argument 'value' is ", real, ", which ", type,
                           " cannot hold");
  } else {
    return static_cast<T>(static_cast<Accumulator<T>>(real));
  }
}

StatusOr<ConstantFillJob::Bytes> ParsePattern(const Arguments& args) {
  PF_ASSIGN_OR_RETURN(const DataType type, ParseFillType(args));
  ConstantFillJob::Bytes pattern = {};
  PF_RETURN_IF_ERROR(DispatchType(type, [&]<typename T>(T) -> Status {
    PF_ASSIGN_OR_RETURN(const T value, ParseValue<T>(args, type));
    for (size_t at = 0; at < sizeof(pattern); at += sizeof(T)) {
      std::memcpy(pattern.items + at, &value, sizeof(T));
    }
    return OkStatus();
  }));
  return pattern;
}

Status RunConstantFill(const Arguments& args, const Context& context,
                       Inputs /*inputs*/, Outputs outputs) {
  PF_ASSIGN_OR_RETURN(const auto pattern, ParsePattern(args));
  Tensor& output = *outputs[0];
  return RunJob(context,
                ConstantFillJob{pattern, static_cast<int64_t>(output.bytes()),
                                output.mutable_data<std::byte>()});
}

Schema ConstantFillSchema() {
  Schema schema = FillSchema(
      "ConstantFill", "Makes a tensor with one value throughout.",
      {{"value", ArgType::kNumber, "The value.", 0},
       {"dtype", ArgType::kInt,
        "The type, by its number in `TensorProto.DataType`. By default "
        "float32, or int64 if `value` is given as an integer."}});
  schema.check = [](const Arguments& args) {
    PF_RETURN_IF_ERROR(CheckFillArgs(args));
    return ParsePattern(args).status();
  };
  return schema;
}

Status RunGivenTensorFill(const Arguments& args, const Context& context,
                          Inputs /*inputs*/, Outputs outputs) {
  const std::span<const float> values = args.Floats("values");
  Tensor& output = *outputs[0];
  const auto upload = [&](const void* from) {
    return RuntimeOf(context.device)
        .Copy(output.mutable_data(), from, output.bytes(), context.stream);
  };
  if (output.type() == DataType::kFloat32) return upload(values.data());
  return DispatchFloat(output.type(), [&]<typename T>(T) {
    return upload(std::vector<T>(values.begin(), values.end()).data());
  });
}

StatusOr<TensorSpecs> InferGivenTensorFill(const Arguments& args,
                                           const TensorSpecs& inputs) {
  PF_ASSIGN_OR_RETURN(TensorSpecs outputs, InferFill(args, inputs));
  PF_RETURN_IF_ERROR(
      CheckOneFloatType(outputs).WithContext("argument 'dtype'"));
  const Shape& shape = outputs[0].shape;
  const int64_t count = std::ssize(args.Floats("values"));
  if (count == NumElements(shape)) return outputs;
  return InvalidArgument("argument 'values' has ", count,
                         " floats, but the shape ", ShapeToString(shape),
                         " needs ", NumElements(shape));
}

Schema GivenTensorFillSchema() {
  Schema schema = FillSchema(
      "GivenTensorFill", "Makes a float tensor from a list of values.",
      {{"values", ArgType::kFloats, "One for each element, last axis fastest."},
       {"dtype", ArgType::kInt,
        "The type: 1 (float32), 12 (float16), 13 (float64) or 16 (bfloat16).",
        1}});
  schema.infer = InferGivenTensorFill;
  return schema;
}

}  // namespace

Status RegisterFills(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, ConstantFillSchema(),
                                      Stateless(RunConstantFill)));
  return AddOnBothDevices(registry, GivenTensorFillSchema(),
                          Stateless(RunGivenTensorFill));
}

}  // namespace portafilter
