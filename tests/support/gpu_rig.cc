#include <cstdlib>

#include "operators/conv/gpu_conv.h"
#include "operators/conv/verify/gpu_lab.h"
#include "tests/support/devices.h"
#include "tests/support/solver_rig.h"

namespace portafilter::rig {

void Require() { RequireGpu(); }

bool IsEmulated() { return false; }

Device MemoryDevice() { return Device::Cuda(); }

StatusOr<std::shared_ptr<void>> Allocate(size_t bytes) {
  return CudaRuntime().Allocate(0, bytes);
}

StatusOr<ConvRequest> MakeRequest(const ConvProblem& problem,
                                  const ConvPolicy& policy) {
  return GpuConv(policy).RequestFor({Device::Cuda()}, problem);
}

StatusOr<ConvPlan> PlanInner(const ConvRequest& request) {
  ConvRequest inner = request;
  if (const char* solver = std::getenv("PORTAFILTER_INNER_SOLVER")) {
    inner.policy.solver = solver;
  } else {
    inner.policy.nesting = Nesting::kInRewrite;
  }
  // Selection checks it, so that a faulty engine is not blamed on the rewrite.
  GpuLab lab({Device::Cuda()});
  StatusOr<Selection> chosen = GpuSelector().Select(inner, lab);
  // Selection would drop the rewrite. Its own kernels can still be tested.
  if (!chosen.ok()) chosen = GpuSelector().Select(request, lab);
  if (!chosen.ok()) return chosen.status();
  return chosen->plan;
}

}  // namespace portafilter::rig
