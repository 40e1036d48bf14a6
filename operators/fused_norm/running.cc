#include "operators/common/definition.h"
#include "operators/common/parameters.h"
#include "operators/fused_norm/fused_norm.h"
#include "operators/fused_norm/running_job.h"

namespace portafilter {
namespace {

constexpr int kImagePort = 3;

Status Check(const Arguments& args) {
  const double momentum = args.Float("momentum");
  if (momentum >= 0 && momentum <= 1) return OkStatus();
  return InvalidArgument("argument 'momentum' is ", momentum,
                         "; expected 0 to 1");
}

StatusOr<TensorSpecs> Infer(const Arguments& /*args*/,
                            const TensorSpecs& inputs) {
  const TensorSpec& x = inputs[kImagePort];
  if (x.shape.size() < 2 || NumElements(x.shape) == 0) {
    return InvalidArgument("X has shape ", ShapeToString(x.shape),
                           "; expected a batch of channels that is not empty");
  }
  const int64_t channels = x.shape.back();
  for (int i = 0; i < kImagePort; ++i) {
    PF_RETURN_IF_ERROR(CheckOneFloatType({inputs[i]}));
  }
  PF_RETURN_IF_ERROR(CheckShapeIs("mean", inputs[0], {channels}));
  PF_RETURN_IF_ERROR(CheckShapeIs("var", inputs[1], {channels}));
  PF_RETURN_IF_ERROR(CheckShapeIs(
      "statistics", inputs[2], {1, channels, PlaneStatistics<float>::kValues}));
  return TensorSpecs{inputs[0], inputs[1]};
}

Status Run(const Arguments& args, const Context& context, Inputs inputs,
           Outputs outputs) {
  const int64_t channels = inputs[0]->size();
  const auto count = static_cast<double>(inputs[kImagePort]->size()) /
                     static_cast<double>(channels);
  return RunJob(context, RunningStatisticsJob{
                             .channels = channels,
                             .momentum = args.Float("momentum"),
                             .unbiasing = count > 1 ? count / (count - 1) : 0,
                             .mean = ReaderOf(*inputs[0]),
                             .variance = ReaderOf(*inputs[1]),
                             .statistics = ReaderOf(*inputs[2]),
                             .new_mean = WriterOf(*outputs[0]),
                             .new_variance = WriterOf(*outputs[1])});
}

}  // namespace

Status RegisterRunningStatistics(Registry& registry) {
  return AddOnBothDevices(
      registry,
      {.type = "UpdateRunningStatistics",
       .doc = "Updates a batch norm's running statistics as `SpatialBN` does, "
              "from those of `FusedNorm`.",
       .inputs = {{"mean", "The running mean, in any float type."},
                  {"var", "The running variance, likewise."},
                  {"statistics", "`FusedNorm`'s output."},
                  {"X",
                   "`FusedNorm`'s input, of which only the shape counts."}},
       .outputs = {{"running_mean", "May be mean."},
                   {"running_var", "May be var."}},
       .args = {{"momentum", ArgType::kFloat,
                 "The share of the running statistics that a step keeps.",
                 0.9}},
       .check = Check,
       .infer = Infer,
       .in_place = [](int input, int output) { return input == output; },
       .traits = Always({.outline_inputs = {kImagePort}})},
      Stateless(Run));
}

}  // namespace portafilter
