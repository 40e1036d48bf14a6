#include "operators/fill/random_fill.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <random>
#include <utility>
#include <vector>

#include "operators/common/definition.h"
#include "operators/fill/fill_schema.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

// `offset + scale * x`, where x is standard normal or uniform in [0, 1).
struct Distribution {
  bool normal = false;
  double offset = 0;
  double scale = 1;
};

using Chooser = StatusOr<Distribution> (*)(const Arguments&, const Shape&);

StatusOr<Distribution> ChooseUniform(const Arguments& args,
                                     const Shape& /*shape*/) {
  const double least = args.Float("min");
  const double most = args.Float("max");
  if (least < most && std::isfinite(most - least))
    return Distribution{false, least, most - least};
  return InvalidArgument("'min' is ", least, " and 'max' is ", most,
                         "; expected finite numbers with min < max");
}

StatusOr<Distribution> ChooseGaussian(const Arguments& args,
                                      const Shape& /*shape*/) {
  const double mean = args.Float("mean");
  const double deviation = args.Float("std");
  if (deviation >= 0 && std::isfinite(mean + deviation))
    return Distribution{true, mean, deviation};
  return InvalidArgument("'mean' is ", mean, " and 'std' is ", deviation,
                         "; expected finite numbers with std >= 0");
}

// The number of elements for each index on `axis`; at least 1.
StatusOr<double> Fan(Shape shape, size_t axis) {
  if (shape.size() <= axis) {
    return InvalidArgument("the shape has rank ", shape.size(), "; expected ",
                           axis + 1, " or more");
  }
  shape[axis] = 1;
  return std::max(static_cast<double>(NumElements(shape)), 1.0);
}

StatusOr<Distribution> ChooseXavier(const Arguments& /*args*/,
                                    const Shape& shape) {
  PF_ASSIGN_OR_RETURN(const double fan_in, Fan(shape, 0));
  const double limit = std::sqrt(3 / fan_in);
  return Distribution{false, -limit, 2 * limit};
}

StatusOr<Distribution> ChooseMsra(const Arguments& /*args*/,
                                  const Shape& shape) {
  PF_ASSIGN_OR_RETURN(const double fan_out, Fan(shape, 1));
  return Distribution{true, 0, std::sqrt(2 / fan_out)};
}

std::mt19937_64 SeededEngine(const OperatorDef& def) {
  std::vector<uint32_t> words = {def.device_option().random_seed()};
  for (const char letter : def.output(0)) {
    words.push_back(static_cast<unsigned char>(letter));
  }
  std::seed_seq seeds(words.begin(), words.end());
  return std::mt19937_64(seeds);
}

// Draws on the host, so that every device gets the same bits. The standard's
// distributions are avoided because they differ between libraries.
class RandomFillOperator final : public Operator {
 public:
  RandomFillOperator(Arguments args, Chooser choose)
      : args_(std::move(args)),
        choose_(choose),
        engine_(SeededEngine(args_.def())) {}

  Status Run(const Context& context, Inputs /*inputs*/,
             Outputs outputs) override {
    Tensor& output = *outputs[0];
    PF_ASSIGN_OR_RETURN(const Distribution from,
                        choose_(args_, output.shape()));
    return DispatchFloat(output.type(), [&]<typename T>(T) {
      return Fill(context, from, output.size(), output.mutable_data<T>());
    });
  }

 private:
  template <typename T>
  Status Fill(const Context& context, const Distribution& from, int64_t count,
              T* output) {
    constexpr int64_t kChunk = 1 << 16;
    std::vector<T> chunk;
    for (int64_t done = 0; done < count; done += kChunk) {
      chunk.resize(std::min(kChunk, count - done));
      for (T& value : chunk) {
        const double x = from.normal ? Normal() : Uniform();
        value = static_cast<T>(
            static_cast<Accumulator<T>>(from.offset + from.scale * x));
      }
      PF_RETURN_IF_ERROR(RuntimeOf(context.device)
                             .Copy(output + done, chunk.data(),
                                   chunk.size() * sizeof(T), context.stream));
    }
    return OkStatus();
  }

  double Uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  // Box and Muller's transform.
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

  Arguments args_;
  Chooser choose_;
  std::mt19937_64 engine_;
};

Status AddRandomFill(Registry& registry, Chooser choose, const char* type,
                     const char* doc, std::vector<ArgSpec> own_args = {}) {
  Schema schema = FloatFillSchema(type, doc, std::move(own_args));
  schema.doc +=
      " The values follow from the operator's `device_option.random_seed` (0 "
      "by default) and the output's name, whatever the device. Each run draws "
      "new ones.";
  schema.traits = Always({.execution = ExecutionKind::kRandom});
  schema.infer = [choose](const Arguments& args,
                          const TensorSpecs& inputs) -> StatusOr<TensorSpecs> {
    PF_ASSIGN_OR_RETURN(TensorSpecs outputs, InferFill(args, inputs));
    PF_RETURN_IF_ERROR(choose(args, outputs[0].shape).status());
    return outputs;
  };
  return AddOnBothDevices(
      registry, std::move(schema),
      [choose](const Arguments& args) -> StatusOr<std::unique_ptr<Operator>> {
        return std::make_unique<RandomFillOperator>(args, choose);
      });
}

}  // namespace

Status RegisterRandomFills(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddRandomFill(registry, ChooseUniform, "UniformFill",
                    "Draws a tensor from a uniform distribution.",
                    {{"min", ArgType::kFloat, "The lower end.", 0.0},
                     {"max", ArgType::kFloat, "The upper end.", 1.0}}));
  PF_RETURN_IF_ERROR(AddRandomFill(
      registry, ChooseGaussian, "GaussianFill",
      "Draws a tensor from a normal distribution.",
      {{"mean", ArgType::kFloat, "The mean.", 0.0},
       {"std", ArgType::kFloat, "The standard deviation.", 1.0}}));
  PF_RETURN_IF_ERROR(AddRandomFill(
      registry, ChooseXavier, "XavierFill",
      "Draws uniform weights of mean 0 and variance `shape[0] / elements`."));
  return AddRandomFill(
      registry, ChooseMsra, "MSRAFill",
      "Draws normal weights of mean 0 and variance `2 * shape[1] / elements`.");
}

}  // namespace portafilter
