#include "operators/fill/fill.h"

#include <cmath>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "operators/common/definition.h"
#include "operators/common/job.h"
#include "operators/fill/fill_schema.h"
#include "operators/fill/jobs.h"

namespace portafilter {
namespace {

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

Status RunZerosLike(const Arguments& /*args*/, const Context& context,
                    Inputs /*inputs*/, Outputs outputs) {
  return RuntimeOf(context.device)
      .FillBytes(outputs[0]->mutable_data(), 0, outputs[0]->bytes(),
                 context.stream);
}

Schema ZerosLikeSchema() {
  return {.type = "ZerosLike",
          .doc =
              "Makes zeros of another tensor's type and shape. They are the "
              "gradient of an output that nothing uses.",
          .inputs = {{"like", "A tensor of any type."}},
          .outputs = {{"Y", "The zeros. May be the input."}},
          .infer = [](const Arguments&, const TensorSpecs& inputs)
              -> StatusOr<TensorSpecs> { return inputs; },
          .in_place = OverFirstInput,
          .gradient = [](GradientBuilder&) { return OkStatus(); }};
}

// Converts the values, one for each element, to T.
template <typename T, typename Given>
Status Upload(const Context& context, std::span<const Given> values,
              Tensor& output) {
  const auto copy = [&](const void* from) {
    return RuntimeOf(context.device)
        .Copy(output.mutable_data(), from, output.bytes(), context.stream);
  };
  if constexpr (std::is_same_v<T, Given>) {
    return copy(values.data());
  } else {
    return copy(std::vector<T>(values.begin(), values.end()).data());
  }
}

Status RunGivenTensorFill(const Arguments& args, const Context& context,
                          Inputs /*inputs*/, Outputs outputs) {
  return DispatchFloat(outputs[0]->type(), [&]<typename T>(T) {
    return Upload<T>(context, args.Floats("values"), *outputs[0]);
  });
}

template <typename T>
Status RunGivenIntFill(const Arguments& args, const Context& context,
                       Inputs /*inputs*/, Outputs outputs) {
  return Upload<T>(context, args.Ints("values"), *outputs[0]);
}

Status CheckValueCount(int64_t count, const char* kind, const Shape& shape) {
  if (count == NumElements(shape)) return OkStatus();
  return InvalidArgument("argument 'values' has ", count, " ", kind,
                         ", but the shape ", ShapeToString(shape), " needs ",
                         NumElements(shape));
}

constexpr char kValuesDoc[] = "One for each element, last axis fastest.";

Schema GivenTensorFillSchema() {
  Schema schema = FloatFillSchema("GivenTensorFill",
                                  "Makes a float tensor from a list of values.",
                                  {{"values", ArgType::kFloats, kValuesDoc}});
  schema.traits = Always({.execution = ExecutionKind::kInvolvesHost});
  schema.infer = [](const Arguments& args,
                    const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(TensorSpecs outputs, InferFill(args, inputs));
    PF_RETURN_IF_ERROR(CheckValueCount(std::ssize(args.Floats("values")),
                                       "floats", outputs[0].shape));
    return outputs;
  };
  return schema;
}

Schema GivenIntFillSchema(const char* name, const char* doc, DataType type) {
  Schema schema =
      FillSchema(name, doc, {{"values", ArgType::kInts, kValuesDoc}});
  schema.traits = Always({.execution = ExecutionKind::kInvolvesHost});
  schema.infer = [type](const Arguments& args,
                        const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(TensorSpecs outputs, InferFill(args, inputs));
    const std::span<const int64_t> values = args.Ints("values");
    PF_RETURN_IF_ERROR(
        CheckValueCount(std::ssize(values), "integers", outputs[0].shape));
    for (const int64_t value : values) {
      if (type == DataType::kInt32 && !std::in_range<int32_t>(value)) {
        return InvalidArgument("argument 'values' has ", value,
                               ", which int32 cannot hold");
      }
    }
    outputs[0].type = type;
    return outputs;
  };
  return schema;
}

}  // namespace

Status RegisterFills(Registry& registry) {
  PF_RETURN_IF_ERROR(AddOnBothDevices(registry, ConstantFillSchema(),
                                      Stateless(RunConstantFill)));
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, ZerosLikeSchema(), Stateless(RunZerosLike)));
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      GivenIntFillSchema("GivenTensorIntFill",
                         "Makes an int32 tensor from a list of values.",
                         DataType::kInt32),
      Stateless(RunGivenIntFill<int32_t>)));
  PF_RETURN_IF_ERROR(AddOnBothDevices(
      registry,
      GivenIntFillSchema("GivenTensorInt64Fill",
                         "Makes an int64 tensor from a list of values.",
                         DataType::kInt64),
      Stateless(RunGivenIntFill<int64_t>)));
  return AddOnBothDevices(registry, GivenTensorFillSchema(),
                          Stateless(RunGivenTensorFill));
}

}  // namespace portafilter
