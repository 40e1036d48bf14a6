#include "operators/common/definition.h"

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "operators/common/arrays.h"

namespace portafilter {
namespace {

using RunFunction = Status (*)(const Arguments&, const Context&, Inputs,
                               Outputs);

class StatelessOperator final : public Operator {
 public:
  StatelessOperator(Arguments args, RunFunction run)
      : args_(std::move(args)), run_(run) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    return run_(args_, context, inputs, outputs);
  }

 private:
  Arguments args_;
  RunFunction run_;
};

}  // namespace

Status AddOnBothDevices(Registry& registry, Schema schema,
                        const OperatorFactory& factory) {
  const std::string type = schema.type;
  if (!schema.traits) schema.traits = Always({});
  PF_RETURN_IF_ERROR(registry.AddSchema(std::move(schema)));
  PF_RETURN_IF_ERROR(registry.AddOperator(type, DeviceType::kCpu, factory));
  return registry.AddOperator(type, DeviceType::kCuda, factory);
}

OperatorFactory Stateless(RunFunction run) {
  return [run](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
    return std::make_unique<StatelessOperator>(args, run);
  };
}

Status PassThrough(const Arguments& /*args*/, const Context& context,
                   Inputs inputs, Outputs outputs) {
  return CopyTensor(context, *inputs[0], *outputs[0]);
}

Status CheckOneType(const TensorSpecs& inputs) {
  for (const TensorSpec& input : inputs) {
    if (input.type != inputs[0].type) {
      return InvalidArgument("the inputs must have one type, but have ",
                             inputs[0].type, " and ", input.type);
    }
  }
  return OkStatus();
}

Status CheckOneFloatType(const TensorSpecs& inputs) {
  if (IsFloat(inputs[0].type)) return CheckOneType(inputs);
  return InvalidArgument("the type is ", inputs[0].type,
                         "; expected float32, float64, float16 or bfloat16");
}

Status CheckShapeIs(std::string_view port, const TensorSpec& spec,
                    const Shape& expected) {
  if (spec.shape == expected) return OkStatus();
  return InvalidArgument(port, " has shape ", ShapeToString(spec.shape),
                         "; expected ", ShapeToString(expected));
}

StatusOr<TensorSpecs> InferElementwise(const Arguments& /*args*/,
                                       const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(CheckOneFloatType(inputs));
  for (size_t i = 1; i < inputs.size(); ++i) {
    PF_RETURN_IF_ERROR(
        CheckShapeIs(StrCat("input ", i), inputs[i], inputs[0].shape));
  }
  return TensorSpecs{inputs[0]};
}

StatusOr<int> ParseAxis(const Arguments& args, std::string_view name,
                        size_t rank) {
  const int64_t axis = args.Int(name);
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    return InvalidArgument("argument '", name, "' is ", axis,
                           ", but a tensor of rank ", rank,
                           " has no such axis");
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

StatusOr<int> ParseChoice(const Arguments& args, std::string_view name,
                          std::initializer_list<std::string_view> words) {
  const std::string given = args.String(name);
  for (int i = 0; i < std::ssize(words); ++i) {
    if (ToLower(words.begin()[i]) == ToLower(given)) return i;
  }
  return InvalidArgument("argument '", name, "' is '", given,
                         "'; expected one of ", StrJoin(words, ", "));
}

Flattened FlattenAt(const Shape& shape, int axis) {
  const std::span<const int64_t> sizes = shape;
  return {NumElements(sizes.first(axis)), NumElements(sizes.subspan(axis))};
}

}  // namespace portafilter
