#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/gradient.h"
#include "operators/activation/activation.h"
#include "operators/activation/pointwise_jobs.h"
#include "operators/common/definition.h"
#include "operators/common/job.h"

namespace portafilter {
namespace {

// The inputs of a gradient operator. Caffe2 has another order for each.
enum Blob { kX, kY, kDy };
using Blobs = std::vector<Blob>;

Schema GradientSchema(Schema schema, const Blobs& blobs) {
  const Port ports[] = {{"X", "The forward input."},
                        {"Y", "The forward output."},
                        {"dY", "The gradient of the forward output."}};
  schema.doc = StrCat("The gradient of `", schema.type, "`.");
  schema.type += "Gradient";
  for (const Blob blob : blobs) schema.inputs.push_back(ports[blob]);
  schema.outputs = {{"dX", "The gradient of X. May be an input."}};
  schema.traits = Always({});
  return schema;
}

// With the index of a dY, it is the gradient.
template <typename Function>
class Gate final : public Operator {
 public:
  Gate(Function function, size_t x, std::optional<size_t> dy)
      : function_(function), x_(x), dy_(dy) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[x_];
    return RunJob(
        context, PointwiseJob<Function>{function_, x.type(), x.size(), x.data(),
                                        dy_ ? inputs[*dy_]->data() : nullptr,
                                        outputs[0]->mutable_data()});
  }

 private:
  Function function_;
  size_t x_;
  std::optional<size_t> dy_;
};

// Completes and adds an operator from X to Y, and its gradient operator.
template <typename Function>
Status AddGate(Registry& registry, Schema schema, const Blobs& blobs,
               Function (*function_of)(const Arguments&)) {
  const auto factory = [&](size_t x, std::optional<size_t> dy) {
    return [=](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
      return std::make_unique<Gate<Function>>(function_of(args), x, dy);
    };
  };
  const auto index_of = [&](Blob blob) -> size_t {
    return std::ranges::find(blobs, blob) - blobs.begin();
  };
  schema.infer = InferElementwise;
  schema.in_place = OverAnyInput;
  Schema backward = GradientSchema(schema, blobs);

  schema.inputs = {{"X", "A float tensor."}};
  schema.outputs = {{"Y", "Of X's type and shape. May be X."}};
  schema.traits = Always(ElementwiseTraits());
  schema.gradient = [type = backward.type, blobs](GradientBuilder& builder) {
    const std::string names[] = {builder.input(0), builder.output(0),
                                 builder.output_gradient(0)};
    std::vector<std::string> inputs;
    for (const Blob blob : blobs) inputs.push_back(names[blob]);
    builder.Emit(type, inputs, {builder.InputGradient(0)});
    return OkStatus();
  };
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, std::move(schema), factory(0, std::nullopt)));
  return AddOnBothDevices(registry, std::move(backward),
                          factory(index_of(kX), index_of(kDy)));
}

template <Activation::Kind kKind>
TabledFunction Tabled(const Arguments& /*args*/) {
  return {kKind};
}

TabledFunction GeluOf(const Arguments& args) {
  return {args.Bool("fast_gelu") ? Activation::kGeluTanh : Activation::kGelu};
}

ErfFunction ErfOf(const Arguments& /*args*/) { return {}; }

}  // namespace

Status RegisterGates(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddGate(registry,
              {.type = "Swish",
               .doc = "Computes `X * Sigmoid(X)`, also known as SiLU."},
              {kX, kY, kDy}, Tabled<Activation::kSilu>));
  PF_RETURN_IF_ERROR(
      AddGate(registry,
              {.type = "Gelu",
               .doc = "Computes `X * (1 + Erf(X / sqrt(2))) / 2`.",
               .args = {{"fast_gelu", ArgType::kInt,
                         "1 for the usual approximation by a tanh.", 0}}},
              {kDy, kX}, GeluOf));
  PF_RETURN_IF_ERROR(AddGate(
      registry,
      {.type = "HardSwish", .doc = "Computes `X * Clip(X + 3, 0, 6) / 6`."},
      {kX, kDy}, Tabled<Activation::kHardSwish>));
  return AddGate(registry,
                 {.type = "Erf", .doc = "Computes the error function."},
                 {kX, kDy}, ErfOf);
}

}  // namespace portafilter
