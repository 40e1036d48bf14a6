#include <array>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/realign.h"

namespace portafilter {
namespace {

// The problem's alignment is that of its worst tensor, and does not say which
// that is. So each has room, but only those that need it are copied.
class RealignPlan {
 public:
  explicit RealignPlan(const ConvProblem& problem) : problem_(problem) {
    const auto image = [&](Side side) {
      const bool read = problem.wgrad || problem.sums == side ||
                        (problem.has_data_pass() && problem.writes != side);
      return read ? problem.size(side) : 0;
    };
    const auto slot = [&](bool wanted, int64_t size) {
      if (!wanted) size = 0;
      return Slot{size, layout_.Add(size * SizeOf(problem.type))};
    };
    const int64_t weights = problem.geometry.w_size();
    const int64_t written = problem.size(problem.writes);
    inputs_ = {slot(true, image(Side::kX)),
               slot(problem.has_data_pass(), weights),
               slot(true, image(Side::kY)),
               slot(problem.bias, problem.layout(problem.writes).channels),
               slot(problem.residual, written)};
    results_ = {slot(problem.has_data_pass(), written),
                slot(problem.wgrad, weights),
                slot(problem.has_bias_gradient(),
                     problem.layout(problem.sums).channels)};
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
    const auto stage = [&](auto member, const Slot& slot, bool is_read) {
      if (reinterpret_cast<uintptr_t>(buffers.*member) % kMaxAlignment == 0) {
        return OkStatus();
      }
      staged.*member = launch.workspace + slot.offset;
      return Copy(buffers.*member, launch.workspace + slot.offset,
                  is_read ? slot.size : 0, launch.stream);
    };
    for (size_t i = 0; i < kInputs.size(); ++i) {
      PF_RETURN_IF_ERROR(stage(kInputs[i], inputs_[i], true));
    }
    for (size_t i = 0; i < kResults.size(); ++i) {
      PF_RETURN_IF_ERROR(
          stage(kResults[i], results_[i],
                problem_.accumulate && kResults[i] != &ConvBuffers::out));
    }
    PF_RETURN_IF_ERROR(aligned_.run(staged, launch.After(layout_.bytes())));
    for (size_t i = 0; i < kResults.size(); ++i) {
      if (staged.*kResults[i] == buffers.*kResults[i]) continue;
      PF_RETURN_IF_ERROR(Copy(staged.*kResults[i], buffers.*kResults[i],
                              results_[i].size, launch.stream));
    }
    return OkStatus();
  }

 private:
  struct Slot {
    int64_t size;
    size_t offset;
  };

  static constexpr std::array kInputs = {&ConvBuffers::x, &ConvBuffers::w,
                                         &ConvBuffers::y, &ConvBuffers::bias,
                                         &ConvBuffers::residual};
  static constexpr std::array kResults = {&ConvBuffers::out, &ConvBuffers::dw,
                                          &ConvBuffers::db};

  Status Copy(const void* from, void* to, int64_t size, Stream stream) const {
    if (size == 0) return OkStatus();
    return PF_CUDA(cudaMemcpyAsync, to, from, size * SizeOf(problem_.type),
                   cudaMemcpyDeviceToDevice, stream);
  }

  ConvProblem problem_;
  WorkspaceLayout layout_;
  std::array<Slot, kInputs.size()> inputs_;
  std::array<Slot, kResults.size()> results_;
  ConvPlan aligned_;
};

class Realign final : public SingleCandidateSolver {
 public:
  Realign() : SingleCandidateSolver("realign", Role::kAdapter) {}

  Status CheckApplicable(const ConvRequest& request) const override {
    return request.problem.alignment < kMaxAlignment
               ? OkStatus()
               : Unsupported("the tensors are aligned");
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
