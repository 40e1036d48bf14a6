#include <cmath>

#include "core/gradient.h"
#include "operators/common/arrays.h"
#include "operators/common/definition.h"
#include "operators/common/window.h"
#include "operators/normalization/channels.h"
#include "operators/normalization/lrn_jobs.h"
#include "operators/normalization/normalization.h"

namespace portafilter {
namespace {

LrnWindow WindowOf(const Arguments& args, const ChannelLayout& layout) {
  const int64_t size = args.Int("size");
  return {layout, size / 2, args.Float("alpha") / size, args.Float("beta"),
          args.Float("bias")};
}

class LrnOperator final : public ChannelOperator {
 public:
  using ChannelOperator::ChannelOperator;

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    void* scale = outputs.size() > 1 ? outputs[1]->mutable_data() : nullptr;
    return RunJob(context,
                  LrnJob{inputs[0]->type(), WindowOf(args(), layout()),
                         inputs[0]->data(), outputs[0]->mutable_data(), scale});
  }
};

class LrnGradientOperator final : public ChannelOperator {
 public:
  using ChannelOperator::ChannelOperator;

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[0];
    PF_RETURN_IF_ERROR(
        ratios_.Resize(AccumulatorType(x.type()), x.shape(), context.device));
    return RunJob(
        context,
        LrnGradientJob{x.type(), WindowOf(args(), layout()), x.data(),
                       inputs[1]->data(), inputs[2]->data(),
                       ratios_.mutable_data(), outputs[0]->mutable_data()});
  }

 private:
  Tensor ratios_;
};

Status CheckLrn(const Arguments& args) {
  const int64_t size = args.Int("size");
  if (size < 1 || size % 2 == 0) {
    return InvalidArgument("argument 'size' is ", size,
                           "; expected a positive odd number");
  }
  for (const char* name : {"alpha", "beta", "bias"}) {
    if (!std::isfinite(args.Float(name))) {
      return InvalidArgument("argument '", name, "' is ", args.Float(name),
                             "; expected a finite number");
    }
  }
  return ParseOrder(args).status();
}

StatusOr<TensorSpecs> InferLrn(const Arguments& args,
                               const TensorSpecs& inputs) {
  PF_RETURN_IF_ERROR(InferElementwise(args, inputs).status());
  PF_RETURN_IF_ERROR(LayOutChannels(args, inputs[0].shape).status());
  return TensorSpecs{inputs[0], inputs[0]};
}

Schema LrnSchema() {
  return {
      .type = "LRN",
      .doc =
          "Local response normalization: `X * scale^-beta`. Here `scale = bias "
          "+ alpha / size * S`, and S sums the squares of X over `size` "
          "channels, centered on each one.",
      .inputs = {{"X", "A float tensor of rank 2 or more."}},
      .outputs = {{"Y", "Of X's type and shape."},
                  {"scale", "Likewise. No gradient flows from it.", true}},
      .args = {{.name = "size",
                .doc = "The channels in a window. Odd.",
                .required = true},
               {.name = "alpha",
                .type = ArgType::kFloat,
                .doc = "The weight of the mean square.",
                .required = true},
               {.name = "beta",
                .type = ArgType::kFloat,
                .doc = "The exponent.",
                .required = true},
               {"bias", ArgType::kFloat, "The constant term of scale.", 1.0},
               OrderArgSpec()},
      .check = CheckLrn,
      .infer = InferLrn,
      .gradient =
          [](GradientBuilder& builder) {
            builder.Emit("LRNGradient",
                         {builder.input(0), builder.output(0),
                          builder.output_gradient(0)},
                         {builder.InputGradient(0)});
            return OkStatus();
          },
      .traits = Always({.layout = LayoutRule::kOrderArgument,
                        .image_outputs = {0, 1},
                        .sixteen_bits = true})};
}

Schema LrnGradientSchema() {
  return {.type = "LRNGradient",
          .doc = "The gradient of `LRN`.",
          .inputs = {{"X", "The forward input."},
                     {"Y", "The forward output."},
                     {"dY", "Its gradient."}},
          .outputs = {{"dX", "The gradient of X."}},
          .args = LrnSchema().args,
          .check = CheckLrn,
          .infer = InferLrn};
}

}  // namespace

Status RegisterLrn(Registry& registry) {
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, LrnSchema(), MakeOperator<LrnOperator>));
  return AddOnBothDevices(registry, LrnGradientSchema(),
                          MakeOperator<LrnGradientOperator>);
}

}  // namespace portafilter
