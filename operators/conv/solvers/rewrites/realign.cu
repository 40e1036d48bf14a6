#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/rewrites/realign.h"

namespace portafilter {
namespace {

// The problem's alignment is that of its worst tensor, and does not say which
// that is. So each has room, but only those that need it are copied.
class RealignPlan {
 public:
  explicit RealignPlan(const ConvProblem& problem) : problem_(problem) {
    for (const ConvTensor tensor : problem.tensors()) {
      const size_t bytes = problem.ViewOf(tensor).bytes();
      slots_.push_back({tensor, bytes, layout_.Add(bytes)});
    }
  }

  // Returns the whole workspace.
  StatusOr<size_t> PlanAligned(InnerPlanner& inner) {
    ConvProblem aligned = problem_;
    aligned.alignment = kMaxAlignment;
    PF_ASSIGN_OR_RETURN(aligned_, inner.Plan(aligned, layout_.bytes()));
    return layout_.bytes() + aligned_.workspace_bytes;
  }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    ConvBuffers staged = buffers;
    for (const auto& [tensor, bytes, offset] : slots_) {
      const void* given = buffers.at(tensor);
      if (reinterpret_cast<uintptr_t>(given) % kMaxAlignment == 0) continue;
      staged.Set(tensor, launch.workspace + offset);
      if (problem_.Reads(tensor)) {
        PF_RETURN_IF_ERROR(
            Copy(given, staged.at(tensor), bytes, launch.stream));
      }
    }
    PF_RETURN_IF_ERROR(aligned_.run(staged, launch.After(layout_.bytes())));
    for (const auto& [tensor, bytes, offset] : slots_) {
      if (!IsResult(tensor) || staged.at(tensor) == buffers.at(tensor))
        continue;
      PF_RETURN_IF_ERROR(
          Copy(staged.at(tensor), buffers.at(tensor), bytes, launch.stream));
    }
    return OkStatus();
  }

 private:
  struct Slot {
    ConvTensor tensor;
    size_t bytes;
    size_t offset;
  };

  static Status Copy(const void* from, const void* to, size_t bytes,
                     Stream stream) {
    return PF_CUDA(cudaMemcpyAsync, const_cast<void*>(to), from, bytes,
                   cudaMemcpyDeviceToDevice, stream);
  }

  ConvProblem problem_;
  WorkspaceLayout layout_;
  std::vector<Slot> slots_;
  ConvPlan aligned_;
};

class Realign final : public SingleCandidateSolver {
 public:
  Realign()
      : SingleCandidateSolver("realign", Role::kAdapter, feature::kPlain) {}

  Status CheckClass(const ConvRequest& request) const override {
    return request.problem.alignment < kMaxAlignment
               ? OkStatus()
               : Unsupported("the tensors are aligned");
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    return Work{.kernel = "copy",
                .bytes = 2 * LeastBytes(request.problem),
                .launches = 2};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    RealignPlan plan(request.problem);
    PF_ASSIGN_OR_RETURN(const size_t bytes, plan.PlanAligned(inner));
    return ConvPlan{bytes, plan};
  }
};

}  // namespace

const ConvSolver& RealignSolver() {
  static const auto* const solver = new Realign;
  return *solver;
}

}  // namespace portafilter
