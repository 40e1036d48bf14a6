#include "operators/conv/cpu_conv.h"
#include "tests/emulator/emulator.h"
#include "tests/support/solver_rig.h"

namespace portafilter::rig {
namespace {

Status ConvolveIntoStrides(ConvProblem problem, ConvBuffers buffers) {
  const TensorView strided = problem.ViewOf(ConvTensor::kOut).At(buffers.out);
  problem.form(ConvTensor::kOut).strides.reset();
  const auto memory = emulator::AllocateFenced(strided.bytes());
  buffers.out = memory.get();
  PF_RETURN_IF_ERROR(ConvolveOnCpu(problem, buffers));
  const TensorView dense = problem.ViewOf(ConvTensor::kOut).At(buffers.out);
  for (int64_t i = 0; i < dense.size(); ++i)
    strided.Set(i, dense.Get<float>(i));
  return OkStatus();
}

}  // namespace

void Require() {}

bool IsEmulated() { return true; }

Device MemoryDevice() { return Device::Cpu(); }

StatusOr<std::shared_ptr<void>> Allocate(size_t bytes) {
  return emulator::AllocateFenced(bytes);
}

StatusOr<ConvRequest> MakeRequest(const ConvProblem& problem,
                                  const ConvPolicy& policy) {
  // With few multiprocessors, small problems make blocks loop as large ones do.
  return ConvRequest{problem,
                     policy,
                     {.name = "emulator",
                      .compute_capability = 90,
                      .multiprocessors = 2,
                      .l2_cache_bytes = 16 << 10,
                      .max_shared_bytes = emulator::kMaxSharedBytes}};
}

StatusOr<ConvPlan> PlanInner(const ConvRequest& request) {
  return ConvPlan{0, [problem = request.problem](const ConvBuffers& buffers,
                                                 const ConvLaunch& /*launch*/) {
                    return problem.form(ConvTensor::kOut).strides
                               ? ConvolveIntoStrides(problem, buffers)
                               : ConvolveOnCpu(problem, buffers);
                  }};
}

}  // namespace portafilter::rig
