#include <algorithm>
#include <array>
#include <vector>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/rewrites/general.h"

namespace portafilter {
namespace {

// Copies one element of a tensor to another form of it, by way of the steps.
template <typename Real>
struct CopyThroughSteps {
  __device__ void operator()(int64_t index) const {
    const int64_t channel = from.layout().Locate(index).channel;
    Real value = from.Get<Real>(index);
#pragma unroll
    for (int i = 0; i < kMostSteps; ++i) {
      const ConvStep& step = steps[i];
      if (step.kind == ConvStep::kNone) break;
      const int64_t at = step.kind == ConvStep::kAdd ? index : channel;
      value = step.Apply<Real>(
          value, step.has_operand() ? operands[i].template Get<Real>(at) : 0);
    }
    to.Set(index, value);
  }

  TensorView from, to;
  ConvSteps steps;
  std::array<TensorView, kMostSteps> operands;
};

// A warp sums one channel of one sample.
struct SumPlane {
  __device__ void operator()(int64_t thread) const {
    const Layout& layout = image.layout();
    const int64_t plane = thread / kWarpSize;
    double sum = 0;
    double squares = 0;
    for (int64_t at = thread % kWarpSize; at < layout.positions;
         at += kWarpSize) {
      const auto value = image.Get<double>(
          layout.Index(plane / layout.channels, plane % layout.channels, at));
      sum += value;
      squares += value * value;
    }
    sum = SumOverWarp(sum);
    squares = SumOverWarp(squares);
    if (thread % kWarpSize != 0) return;
    statistics.Set(2 * plane, sum);
    statistics.Set(2 * plane + 1, squares);
  }

  TensorView image, statistics;
};

// The tensors that the plain problem cannot use where they lie.
std::vector<ConvTensor> TensorsToCopy(const ConvProblem& problem) {
  const ConvProblem plain = problem.Plain();
  std::vector<ConvTensor> tensors = plain.tensors();
  std::erase_if(tensors, [&](ConvTensor tensor) {
    const TensorView view = problem.ViewOf(tensor);
    const bool has_steps_before = HasSteps(problem.before) &&
                                  tensor == TensorOf(Opposite(problem.writes));
    return view.is_dense() && view.type() == plain.type && !has_steps_before;
  });
  return tensors;
}

class GeneralPlan {
 public:
  explicit GeneralPlan(const ConvProblem& problem)
      : problem_(problem), plain_(problem.Plain()) {
    for (const ConvTensor tensor : TensorsToCopy(problem)) {
      copies_.push_back({tensor, layout_.Add(plain_.ViewOf(tensor).bytes())});
    }
  }

  // Returns the whole workspace.
  StatusOr<size_t> PlanPlain(InnerPlanner& inner) {
    PF_ASSIGN_OR_RETURN(plan_, inner.Plan(plain_, layout_.bytes()));
    return layout_.bytes() + plan_.workspace_bytes;
  }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    ConvBuffers staged = buffers;
    for (const auto& [tensor, offset] : copies_) {
      staged.Set(tensor, launch.workspace + offset);
      if (!IsResult(tensor) ||
          (problem_.accumulate && tensor != ConvTensor::kOut)) {
        PF_RETURN_IF_ERROR(Copy(tensor, /*in=*/true, buffers, staged, launch));
      }
    }
    PF_RETURN_IF_ERROR(plan_.run(staged, launch.After(layout_.bytes())));
    for (const ConvTensor tensor : plain_.tensors()) {
      if (IsResult(tensor) && (staged.at(tensor) != buffers.at(tensor) ||
                               HasSteps(problem_.after))) {
        PF_RETURN_IF_ERROR(Copy(tensor, /*in=*/false, buffers, staged, launch));
      }
    }
    if (!problem_.statistics) return OkStatus();
    const TensorView statistics = Given(ConvTensor::kStatistics, buffers);
    return LaunchForEachIndex(
        statistics.size() / 2 * kWarpSize, launch.stream,
        SumPlane{Given(ConvTensor::kOut, buffers), statistics});
  }

 private:
  struct Slot {
    ConvTensor tensor;
    size_t offset;
  };

  TensorView Given(ConvTensor tensor, const ConvBuffers& buffers) const {
    return problem_.ViewOf(tensor).At(buffers.at(tensor));
  }

  Status Copy(ConvTensor tensor, bool in, const ConvBuffers& buffers,
              const ConvBuffers& staged, const ConvLaunch& launch) const {
    const TensorView given = Given(tensor, buffers);
    const TensorView plain = plain_.ViewOf(tensor).At(staged.at(tensor));
    ConvSteps steps;
    if (tensor == TensorOf(Opposite(problem_.writes))) steps = problem_.before;
    if (tensor == ConvTensor::kOut) steps = problem_.after;
    std::array<TensorView, kMostSteps> operands;
    for (int i = 0; i < kMostSteps; ++i) {
      operands[i] = Given(in ? OperandBefore(i) : OperandAfter(i), buffers);
    }
    return DispatchFloat(plain_.type, [&]<typename T>(T) {
      return LaunchForEachIndex(
          given.size(), launch.stream,
          CopyThroughSteps<Accumulator<T>>{
              in ? given : plain, in ? plain : given, steps, operands});
    });
  }

  ConvProblem problem_;
  ConvProblem plain_;
  WorkspaceLayout layout_;
  std::vector<Slot> copies_;
  ConvPlan plan_;
};

class General final : public SingleCandidateSolver {
 public:
  General()
      : SingleCandidateSolver("general", Role::kAdapter,
                              feature::kPlain | feature::kStepsBefore |
                                  feature::kStepsAfter | feature::kStatistics |
                                  feature::kMixedTypes | feature::kStrides) {}

  Status CheckClass(const ConvRequest& request) const override {
    return request.problem.is_plain() ? Unsupported("the problem is plain")
                                      : OkStatus();
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    return Work{.kernel = "any_copy",
                .bytes = 2 * LeastBytes(request.problem),
                .launches = 2};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    GeneralPlan plan(request.problem);
    PF_ASSIGN_OR_RETURN(const size_t bytes, plan.PlanPlain(inner));
    return ConvPlan{bytes, plan};
  }
};

}  // namespace

const ConvSolver& GeneralSolver() {
  static const auto* const solver = new General;
  return *solver;
}

}  // namespace portafilter
