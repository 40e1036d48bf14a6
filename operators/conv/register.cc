#include "operators/conv/register.h"

#include <string>
#include <utility>

#include "glog/logging.h"
#include "operators/conv/activation_gradient.h"
#include "operators/conv/conv_operator.h"
#include "operators/conv/cpu_steps.h"
#include "operators/conv/fused_conv.h"
#include "operators/conv/schemas.h"

#ifdef PORTAFILTER_HAVE_CUDA
#include "operators/conv/gpu_conv.h"
#endif

namespace portafilter {
namespace {

// The CPU has one way to convolve, so it has no use for the policy.
ConvRunner CpuRunner(const ConvSettings& /*settings*/) {
  return [](const Context& /*context*/, const ConvProblem& problem,
            const ConvBuffers& buffers) {
    VLOG(1) << problem << " | solver=cpu workspace=0 cache=none";
    return ConvolveWithStepsOnCpu(problem, buffers);
  };
}

#ifdef PORTAFILTER_HAVE_CUDA
ConvRunner GpuRunner(const ConvSettings& settings) {
  return [conv = GpuConv(settings.policy, settings.cudnn_state)](
             const Context& context, const ConvProblem& problem,
             const ConvBuffers& buffers) mutable {
    return conv.Run(context, problem, buffers);
  };
}

constexpr auto kGpuRunner = GpuRunner;
constexpr auto kGpuActivationGradient = RunActivationGradientOnGpu;
#else
constexpr decltype(&CpuRunner) kGpuRunner = nullptr;
constexpr ActivationGradientRunner kGpuActivationGradient = nullptr;
#endif

Status RegisterKind(Registry& registry, ConvKind kind, Schema schema,
                    decltype(&ConvFactory) factory,
                    decltype(&CpuRunner) on_gpu) {
  const std::string type = schema.type;
  PF_RETURN_IF_ERROR(registry.AddSchema(std::move(schema)));
  if (on_gpu != nullptr) {
    // One implementation takes every problem, so it is both engines.
    for (const char* engine : {"CUDNN", ""}) {
      PF_RETURN_IF_ERROR(registry.AddOperator(type, DeviceType::kCuda,
                                              factory(kind, on_gpu), engine));
    }
  }
  return registry.AddOperator(type, DeviceType::kCpu, factory(kind, CpuRunner));
}

}  // namespace

Status RegisterConvOperators(Registry& registry) {
  for (const bool transposed : {false, true}) {
    for (const bool gradient : {false, true}) {
      const ConvKind kind = {transposed, gradient};
      PF_RETURN_IF_ERROR(RegisterKind(registry, kind, ConvSchema(kind),
                                      ConvFactory, kGpuRunner));
    }
    const ConvKind kind = {transposed};
    PF_RETURN_IF_ERROR(RegisterKind(registry, kind, FusedConvSchema(kind),
                                    FusedConvFactory, kGpuRunner));
  }
  const ConvKind gradient = {.gradient = true};
  PF_RETURN_IF_ERROR(RegisterKind(registry, gradient, FusedConvSchema(gradient),
                                  FusedConvFactory, kGpuRunner));
  return RegisterActivationGradient(registry, kGpuActivationGradient);
}

}  // namespace portafilter
