#include <utility>

#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/normalization/channels.h"
#include "operators/normalization/layer_norm_job.h"
#include "operators/normalization/normalization.h"

namespace portafilter {
namespace {

StatusOr<TensorSpecs> InferRowNorm(const Arguments& args,
                                   const TensorSpecs& inputs) {
  const TensorSpec& x = inputs[0];
  PF_RETURN_IF_ERROR(CheckOneFloatType({x}));
  PF_ASSIGN_OR_RETURN(const int axis, ParseAxis(args, "axis", x.shape.size()));
  const Shape row(x.shape.begin() + axis, x.shape.end());
  for (size_t i = 1; i < inputs.size(); ++i) {
    const char* port = i == 1 ? "scale" : "bias";
    PF_RETURN_IF_ERROR(CheckParameterType(port, inputs[i], x.type));
    TensorSpec given = inputs[i];
    // A list will do, and so will any axes of size 1 in front.
    if (given.shape == Shape{NumElements(row)}) continue;
    while (given.shape.size() > row.size() && given.shape[0] == 1) {
      given.shape.erase(given.shape.begin());
    }
    PF_RETURN_IF_ERROR(CheckShapeIs(port, given, row));
  }
  TensorSpec moment = {AccumulatorType(x.type),
                       {x.shape.begin(), x.shape.begin() + axis}};
  moment.shape.resize(args.Bool("keepdims") ? x.shape.size() : axis + 1, 1);
  return TensorSpecs{x, moment, moment};
}

template <bool kCenters>
Status RunRowNorm(const Arguments& args, const Context& context, Inputs inputs,
                  Outputs outputs) {
  const Tensor& x = *inputs[0];
  PF_ASSIGN_OR_RETURN(const int axis,
                      ParseAxis(args, "axis", x.shape().size()));
  const auto [rows, width] = FlattenAt(x.shape(), axis);
  RowNorm norm = {rows, width, kCenters, args.Float("epsilon")};
  if (inputs.size() > 1) norm.gamma = ReaderOf(*inputs[1]);
  if (inputs.size() > 2) norm.beta = ReaderOf(*inputs[2]);
  if (outputs.size() > 1)
    (kCenters ? norm.means : norm.inverses) = WriterOf(*outputs[1]);
  if (outputs.size() > 2) norm.deviations = WriterOf(*outputs[2]);
  return RunJob(context, RowNormJob{x.type(), norm, x.data(),
                                    outputs[0]->mutable_data()});
}

}  // namespace

Status RegisterLayerNorms(Registry& registry) {
  Schema schema = {
      .type = "LayerNorm",
      .doc =
          "Gives the values along the last axes a mean of 0 and a variance of "
          "1, and "
          "then scales and shifts each.",
      .inputs = {{"X", "A float tensor."},
                 {"scale",
                  "Shaped like those axes, of X's type. For a 16-bit X it may "
                  "be float32.",
                  true},
                 {"bias", "Likewise.", true}},
      .outputs = {{"Y", "Of X's type and shape. May be X."},
                  {"mean", "In float32, or float64 if X is.", true},
                  {"std", "Likewise, `sqrt(variance + epsilon)`.", true}},
      .args = {{"axis", ArgType::kInt,
                "The first of those axes. Negative counts from the end.", 1},
               EpsilonArgSpec(),
               {"elementwise_affine", ArgType::kInt,
                "Not needed: the inputs tell whether there is a scale.", 0},
               {"keepdims", ArgType::kInt,
                "1 gives the further outputs X's rank. Otherwise they end in "
                "one axis of "
                "size 1.",
                0}},
      .check = CheckEpsilon,
      .infer = InferRowNorm,
      .in_place = OverFirstInput,
      .traits = Always({.sixteen_bits = true,
                        .float32_parameters = true,
                        .acts_as = ActsAs::kLayerNorm})};
  PF_RETURN_IF_ERROR(
      AddOnBothDevices(registry, schema, Stateless(RunRowNorm<true>)));
  schema.type = "RMSNorm";
  schema.doc = "As `LayerNorm`, but it takes the mean to be 0.";
  schema.outputs.pop_back();
  schema.outputs.back() = {"rrms", "`1 / sqrt(mean square + epsilon)`.", true};
  return AddOnBothDevices(registry, std::move(schema),
                          Stateless(RunRowNorm<false>));
}

}  // namespace portafilter
