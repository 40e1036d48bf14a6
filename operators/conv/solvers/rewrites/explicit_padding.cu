#include <array>

#include "core/cuda/launch.h"
#include "core/shape.h"
#include "operators/conv/solvers/libraries/cudnn/dimensions.h"
#include "operators/conv/solvers/rewrites/explicit_padding.h"

namespace portafilter {
namespace {

// Fills one tensor with a shifted window of another, zero outside it.
template <typename T>
struct CopyWindow {
  __device__ void operator()(int64_t index) const {
    const auto [sample, channel, position] = to_layout.Locate(index);
    int64_t rest = position;
    int64_t source = 0;
    int64_t step = 1;
    bool inside = true;
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t at = rest % to_size[axis] + shift[axis];
      inside = inside && at >= 0 && at < from_size[axis];
      source += at * step;
      step *= from_size[axis];
      rest /= to_size[axis];
    }
    to[index] = inside ? from[from_layout.Index(sample, channel, source)] : T{};
  }

  Layout from_layout;
  Layout to_layout;
  std::array<int64_t, 3> from_size;
  std::array<int64_t, 3> to_size;
  std::array<int64_t, 3> shift;
  const T* from;
  T* to;
};

// Copies X as one problem has it to X as the other has it.
Status CopyX(const ConvProblem& from_problem, const void* from,
             const ConvProblem& to_problem, void* to, Stream stream) {
  return DispatchFloat(to_problem.type, [&]<typename T>(T) {
    CopyWindow<T> copy = {.from_layout = from_problem.layout(Side::kX),
                          .to_layout = to_problem.layout(Side::kX),
                          .from = static_cast<const T*>(from),
                          .to = static_cast<T*>(to)};
    for (int axis = 0; axis < 3; ++axis) {
      const ConvAxis& source = from_problem.geometry.axes[axis];
      const ConvAxis& target = to_problem.geometry.axes[axis];
      copy.from_size[axis] = source.in;
      copy.to_size[axis] = target.in;
      copy.shift[axis] = target.pad - source.pad;
    }
    return LaunchForEachIndex(to_problem.geometry.x_size(), stream, copy);
  });
}

class ExplicitPadding final : public SingleCandidateSolver {
 public:
  ExplicitPadding()
      : SingleCandidateSolver("explicit_padding", Role::kAdapter,
                              feature::kFloat64) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (problem.pass_count() != 1 || problem.has_bias_gradient()) {
      return Unsupported("it takes one convolution pass at a time");
    }
    // Only some engines get a filter gradient with unequal pads right.
    const bool symmetric = request.policy.forces_algorithm() || problem.wgrad;
    return CheckCudnnPadding(problem.geometry, symmetric).ok()
               ? Unsupported("cuDNN takes this padding as it is")
               : OkStatus();
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    return Work{"any_copy", BytesOf(problem, 2 * problem.geometry.x_size())};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    const ConvProblem& problem = request.problem;
    ConvProblem padded = problem;
    Shape shape = {problem.geometry.batch, problem.geometry.channels};
    for (ConvAxis& axis : padded.geometry.axes) {
      axis.in += axis.pad + axis.tail();
      axis.pad = 0;
      shape.push_back(axis.in);
    }
    PF_RETURN_IF_ERROR(CheckShape(shape));
    const size_t bytes = RoundUp(
        padded.geometry.x_size() * SizeOf(problem.type), kWorkspaceAlignment);
    PF_ASSIGN_OR_RETURN(ConvPlan plan, inner.Plan(padded, bytes));
    return ConvPlan{
        bytes + plan.workspace_bytes,
        [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
          ConvBuffers staged = buffers;
          if (problem.dgrad()) {
            staged.out = launch.workspace;
            PF_RETURN_IF_ERROR(plan.run(staged, launch.After(bytes)));
            return CopyX(padded, staged.out, problem, buffers.out,
                         launch.stream);
          }
          staged.x = launch.workspace;
          PF_RETURN_IF_ERROR(CopyX(problem, buffers.x, padded, launch.workspace,
                                   launch.stream));
          return plan.run(staged, launch.After(bytes));
        }};
  }
};

}  // namespace

const ConvSolver& ExplicitPaddingSolver() {
  static const auto* const solver = new ExplicitPadding;
  return *solver;
}

}  // namespace portafilter
