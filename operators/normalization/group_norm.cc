#include <cmath>
#include <utility>

#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/common/window.h"
#include "operators/normalization/channels.h"
#include "operators/normalization/group_norm_jobs.h"
#include "operators/normalization/normalization.h"

namespace portafilter {
namespace {

// What an operator makes of the groups' moments.
enum class Product { kImage, kFactors, kMeans };

StatusOr<SampleLayout> LayOutSamples(const Arguments& args,
                                     const Shape& shape) {
  PF_ASSIGN_OR_RETURN(const ChannelLayout layout, LayOutChannels(args, shape));
  return SampleLayout{layout.inner.value() == 1, shape[0], layout.channels,
                      shape[0] == 0 ? 0 : layout.terms / shape[0]};
}

int64_t GroupsOf(const Arguments& args, int64_t channels) {
  // InstanceNorm and ChannelMeans have no such argument, and read 0.
  return args.Int("group") == 0 ? std::max<int64_t>(channels, 1)
                                : args.Int("group");
}

size_t StatisticsPort(Product product) {
  return product == Product::kMeans ? 1 : 3;
}

template <Product kProduct>
StatusOr<TensorSpecs> Infer(const Arguments& args, const TensorSpecs& inputs) {
  const TensorSpec& x = inputs[0];
  PF_RETURN_IF_ERROR(CheckOneFloatType({x}));
  PF_ASSIGN_OR_RETURN(const SampleLayout layout, LayOutSamples(args, x.shape));
  const int64_t groups = GroupsOf(args, layout.channels);
  if (layout.channels % groups != 0) {
    return InvalidArgument("argument 'group' is ", groups,
                           ", which does not divide the ", layout.channels,
                           " channels");
  }
  if (layout.samples > 0 && layout.positions == 0) {
    return InvalidArgument("the images are empty, so they have no mean");
  }
  const DataType wide = AccumulatorType(x.type);
  if (inputs.size() > StatisticsPort(kProduct)) {
    const TensorSpec wanted = {wide, {layout.samples, layout.channels, 2}};
    if (inputs.back() != wanted) {
      return InvalidArgument("the statistics are ", inputs.back(),
                             "; expected ", wanted);
    }
  }
  if (kProduct == Product::kMeans) {
    Shape shape(x.shape.size(), 1);
    shape[0] = layout.samples;
    shape[*ParseOrder(args) == Order::kNchw ? 1 : shape.size() - 1] =
        layout.channels;
    return TensorSpecs{{x.type, shape}};
  }
  const Shape parameters = {inputs[1].shape == Shape{groups} ? groups
                                                             : layout.channels};
  for (const auto& [port, index] : {std::pair{"scale", 1}, {"bias", 2}}) {
    PF_RETURN_IF_ERROR(CheckParameterType(port, inputs[index], x.type));
    PF_RETURN_IF_ERROR(CheckShapeIs(port, inputs[index], parameters));
  }
  if (kProduct == Product::kFactors) {
    return TensorSpecs(2, {wide, {layout.samples, layout.channels}});
  }
  const TensorSpec moment = {wide, {layout.samples, groups}};
  return TensorSpecs{x, moment, moment};
}

template <Product kProduct>
class GroupNormOperator final : public Operator {
 public:
  explicit GroupNormOperator(Arguments args) : args_(std::move(args)) {}

  Status Run(const Context& context, Inputs inputs, Outputs outputs) override {
    const Tensor& x = *inputs[0];
    if (x.size() == 0) return OkStatus();
    PF_ASSIGN_OR_RETURN(const SampleLayout layout,
                        LayOutSamples(args_, x.shape()));
    const int64_t groups = GroupsOf(args_, layout.channels);
    GroupNormJob job = {
        .type = x.type(),
        .moments = {.layout = layout,
                    .groups = WideDivisor(groups),
                    .members = WideDivisor(layout.channels / groups),
                    .parts = 1,
                    .pairs = ReaderOf(*inputs.back()),
                    .epsilon = args_.Float("epsilon")},
        .x = x.data()};
    GroupMomentsBody& moments = job.moments;
    if (inputs.size() <= StatisticsPort(kProduct)) {
      moments.parts = layout.parts();
      PF_RETURN_IF_ERROR(pairs_.Resize(
          DataType::kFloat64,
          {layout.samples, moments.parts, layout.channels, 2}, context.device));
      moments.pairs = ReaderOf(pairs_);
      job.own_pairs = pairs_.mutable_data<double>();
    }
    if (kProduct == Product::kMeans) {
      moments.means = WriterOf(*outputs[0]);
      return RunJob(context, job);
    }
    moments.gamma = ReaderOf(*inputs[1]);
    moments.beta = ReaderOf(*inputs[2]);
    moments.has_group_parameters = inputs[1]->size() != layout.channels;
    if (kProduct == Product::kFactors) {
      moments.scales = WriterOf(*outputs[0]);
      moments.shifts = WriterOf(*outputs[1]);
      return RunJob(context, job);
    }
    const int64_t planes = layout.samples * layout.channels;
    PF_RETURN_IF_ERROR(lines_.Resize(AccumulatorType(x.type()),
                                     {planes, ScalingPlan::kLineValues},
                                     context.device));
    moments.lines = {ChannelLayout(1, planes, layout.positions),
                     WriterOf(lines_)};
    if (outputs.size() > 1) moments.means = WriterOf(*outputs[1]);
    if (outputs.size() > 2) moments.inverses = WriterOf(*outputs[2]);
    job.y = outputs[0]->mutable_data();
    return RunJob(context, job);
  }

 private:
  Arguments args_;
  Tensor pairs_;
  Tensor lines_;
};

Status CheckArguments(const Arguments& args) {
  if (args.Has("group") && args.Int("group") < 1) {
    return InvalidArgument("argument 'group' is ", args.Int("group"),
                           "; expected 1 or more");
  }
  PF_RETURN_IF_ERROR(CheckEpsilon(args));
  return ParseOrder(args).status();
}

template <Product kProduct>
Status Add(Registry& registry, Schema schema) {
  schema.check = CheckArguments;
  schema.infer = Infer<kProduct>;
  return AddOnBothDevices(registry, std::move(schema),
                          MakeOperator<GroupNormOperator<kProduct>>);
}

}  // namespace

Status RegisterGroupNorms(Registry& registry) {
  const Port statistics = {
      "statistics",
      "Those that `FusedConv` gave with X. They save a pass over it.", true};
  Schema norm = {
      .type = "GroupNorm",
      .doc =
          "Gives each group of a sample's channels a mean of 0 and a variance "
          "of 1, "
          "and then scales and shifts each channel.",
      .inputs = {{"X", "A float tensor of rank 2 or more."},
                 {"scale",
                  "One value for each channel or each group, of X's type. For "
                  "a 16-bit X "
                  "it may be float32."},
                 {"bias", "Likewise."},
                 statistics},
      .outputs = {{"Y", "Of X's type and shape. May be X."},
                  {"mean", "[N, groups], in float32, or float64 if X is.",
                   true},
                  {"inv_std", "Likewise, `1 / sqrt(variance + epsilon)`.",
                   true}},
      .args = {{"group", ArgType::kInt, "The number of groups.", 32},
               EpsilonArgSpec(),
               OrderArgSpec()},
      .in_place = OverFirstInput,
      .traits = Always({.layout = LayoutRule::kOrderArgument,
                        .sixteen_bits = true,
                        .float32_parameters = true,
                        .acts_as = ActsAs::kGroupNorm})};
  PF_RETURN_IF_ERROR(Add<Product::kImage>(registry, norm));
  PF_RETURN_IF_ERROR(Add<Product::kFactors>(
      registry,
      {.type = "GroupNormFactors",
       .doc =
           "Gives what `GroupNorm` would multiply by and add, for the steps of "
           "`FusedConv`.",
       .inputs = norm.inputs,
       .outputs = {{"sample_scale", "[N, C], in float32, or float64 if X is."},
                   {"sample_shift", "Likewise."}},
       .args = norm.args}));
  norm.type = "InstanceNorm";
  norm.doc = "`GroupNorm` with a group for each channel.";
  norm.args.erase(norm.args.begin());
  PF_RETURN_IF_ERROR(Add<Product::kImage>(registry, norm));
  return Add<Product::kMeans>(
      registry,
      {.type = "ChannelMeans",
       .doc = "A global `AveragePool` that can start from X's statistics.",
       .inputs = {norm.inputs[0], statistics},
       .outputs = {{"Y", "Of X's type and rank."}},
       .args = {OrderArgSpec()}});
}

}  // namespace portafilter
