#include "tests/core/toy_operators.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/gradient.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class Toy final : public Operator {
 public:
  Toy(Arguments args, ToyFunction function)
      : args_(std::move(args)), function_(std::move(function)) {}

  Status Run(const Context& /*context*/, Inputs inputs,
             Outputs outputs) override {
    Tensor& output = *outputs[0];
    std::vector<const Tensor*> sources(inputs.begin(), inputs.end());
    if (args_.Bool("accumulate")) sources.push_back(&output);
    DispatchFloat(output.type(), [&]<typename T>(T) {
      for (int64_t i = 0; i < output.size(); ++i) {
        Values elements;
        for (const Tensor* source : sources) {
          elements.push_back(source->data<T>()[i]);
        }
        output.mutable_data<T>()[i] =
            T(static_cast<Accumulator<T>>(function_(args_, elements)));
      }
    });
    return OkStatus();
  }

 private:
  Arguments args_;
  ToyFunction function_;
};

double Total(const Arguments& /*args*/, const Values& x) {
  return std::accumulate(x.begin(), x.end(), 0.0);
}

}  // namespace

Schema ToySchema(const std::string& type,
                 const std::vector<std::string>& inputs) {
  Schema schema = {.type = type, .outputs = {{"Y"}}};
  for (const std::string& name : inputs) schema.inputs.push_back({name});
  schema.infer = [](const Arguments&,
                    const TensorSpecs& specs) -> StatusOr<TensorSpecs> {
    if (std::count(specs.begin(), specs.end(), specs[0]) != std::ssize(specs)) {
      return InvalidArgument("the inputs differ");
    }
    return TensorSpecs{specs[0]};
  };
  schema.in_place = [](int input, int) { return input == 0; };
  return schema;
}

OperatorFactory ToyFactory(ToyFunction function) {
  return [function = std::move(function)](const Arguments& args) {
    return std::make_unique<Toy>(args, function);
  };
}

void AddToy(Registry& registry, const Schema& schema, ToyFunction function) {
  ASSERT_OK(registry.AddSchema(schema));
  ASSERT_OK(registry.AddOperator(schema.type, DeviceType::kCpu,
                                 ToyFactory(std::move(function))));
}

void AddToyWithGradient(Registry& registry, const std::string& type,
                        const std::function<double(double)>& forward,
                        const std::function<double(double)>& slope) {
  Schema schema = ToySchema(type);
  schema.gradient = [type](GradientBuilder& g) {
    g.Emit(type + "Gradient", {g.input(0), g.output_gradient(0)},
           {g.InputGradient(0)});
    return OkStatus();
  };
  AddToy(registry, schema, [=](auto&, auto& x) { return forward(x[0]); });
  AddToy(registry, ToySchema(type + "Gradient", {"X", "dY"}),
         [=](auto&, auto& x) { return slope(x[0]) * x[1]; });
}

void AddToyOperators(Registry& registry) {
  Schema scale = ToySchema("Scale");
  scale.aliases = {"Times"};
  scale.args = {
      {.name = "factor", .type = ArgType::kNumber, .default_value = 2.0}};
  scale.gradient = [](GradientBuilder& g) {
    g.Emit("Scale", {g.output_gradient(0)}, {g.InputGradient(0)});
    return OkStatus();
  };
  AddToy(registry, scale,
         [](auto& args, auto& x) { return args.Float("factor") * x[0]; });

  AddToyWithGradient(
      registry, "Square", [](double x) { return x * x; },
      [](double x) { return 2 * x; });
  AddToyWithGradient(
      registry, "Ramp", [](double x) { return std::max(x, 0.0); },
      [](double x) { return x > 0 ? 1 : 0; });
  AddToy(registry, ToySchema("Floor"),
         [](auto&, auto& x) { return std::floor(x[0]); });

  Schema sum = ToySchema("Sum");
  sum.inputs[0].repeated = true;
  sum.gradient = [](GradientBuilder& g) {
    for (int i = 0; i < g.args().num_inputs(); ++i) {
      g.ReuseAsInputGradient(i, g.output_gradient(0));
    }
    return OkStatus();
  };
  AddToy(registry, sum, Total);

  Schema tally = ToySchema("Tally");
  tally.args = {{.name = "accumulate"}};
  tally.accumulates = [](auto& args, int) { return args.Bool("accumulate"); };
  AddToy(registry, tally, Total);
}

}  // namespace portafilter
