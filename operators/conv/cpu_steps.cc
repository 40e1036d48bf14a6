#include "operators/conv/cpu_steps.h"

#include <vector>

#include "core/tensor.h"
#include "operators/conv/cpu_conv.h"
#include "operators/conv/features.h"
#include "operators/conv/stepped_copy.h"

namespace portafilter {
namespace {

void Run(const SteppedCopy& copy) {
  for (int64_t i = 0; i < copy.from.size(); ++i) copy.CopyElement<double>(i);
}

void FindStatistics(const ConvProblem& problem, const ConvBuffers& buffers) {
  const auto view = [&](ConvTensor tensor) {
    return problem.ViewOf(tensor).At(buffers.at(tensor));
  };
  const TensorView out = view(ConvTensor::kOut);
  const TensorView correlated = view(problem.correlated());
  const TensorView statistics = view(ConvTensor::kStatistics);
  const Layout& layout = out.layout();
  for (int64_t plane = 0; plane < statistics.size() / 2; ++plane) {
    double sum = 0;
    double products = 0;
    for (int64_t at = 0; at < layout.positions; ++at) {
      const int64_t index =
          layout.Index(plane / layout.channels, plane % layout.channels, at);
      const auto value = out.Get<double>(index);
      sum += value;
      products += value * correlated.Get<double>(index);
    }
    statistics.Set(2 * plane, sum);
    statistics.Set(2 * plane + 1, products);
  }
}

}  // namespace

Status ConvolveWithStepsOnCpu(const ConvProblem& problem,
                              const ConvBuffers& buffers) {
  PF_RETURN_IF_ERROR(
      CheckFeatures(problem, feature::kPlain | feature::kFusions));
  ConvBuffers staged = buffers;
  Tensor whole;
  if (problem.prepares_input()) {
    PF_RETURN_IF_ERROR(whole.Resize(
        problem.type, {problem.size(Opposite(problem.writes))}, Device::Cpu()));
    for (const InputPart& part : problem.input_parts()) {
      Run(SteppedCopy::Before(problem, buffers, part, whole.data()));
    }
    staged.Set(problem.input(), whole.mutable_data());
  }
  PF_RETURN_IF_ERROR(ConvolveOnCpu(problem.Plain(), staged));
  if (HasSteps(problem.after)) {
    Run(SteppedCopy::After(problem, buffers, buffers.out));
  }
  if (problem.statistics) FindStatistics(problem, buffers);
  return OkStatus();
}

}  // namespace portafilter
