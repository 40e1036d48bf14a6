#include "operators/conv/solvers/libraries/pointwise.h"

#include <algorithm>

#include "core/cuda/cublas_lt.h"

namespace portafilter {
namespace {

// More does not make cuBLASLt faster.
constexpr size_t kMostWorkspace = size_t{32} << 20;
constexpr int kAlgorithmsToTry = 4;

// Channels last, every position of the batch is one row of X and of Y. Channels
// first, each sample or each group is a product of its own, with the filter on
// the left.
MatmulProblem ProductOf(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const int64_t written = problem.layout(problem.writes).channels / g.groups;
  const int64_t read = problem.fprop() ? g.group_channels() : g.group_filters();
  const int64_t positions = g.y_positions();
  if (problem.wgrad && problem.order == Order::kNchw) {
    return {.type = problem.type,
            .m = g.group_filters(),
            .n = g.group_channels(),
            .k = positions,
            .batch = g.groups,
            .a = {.batch_stride = g.group_filters() * positions},
            .b = {.transposed = true,
                  .batch_stride = g.group_channels() * positions},
            .c = {.batch_stride = g.group_filters() * g.group_channels()}};
  }
  if (problem.wgrad) {
    return {.type = problem.type,
            .m = g.filters,
            .n = g.channels,
            .k = g.batch * positions,
            .a = {.transposed = true}};
  }
  if (problem.order == Order::kNhwc) {
    return {.type = problem.type,
            .m = g.batch * positions,
            .n = written,
            .k = read,
            .b = {.transposed = problem.fprop()},
            .has_bias = problem.bias};
  }
  return {.type = problem.type,
          .m = written,
          .n = positions,
          .k = read,
          .batch = g.batch * g.groups,
          .a = {.transposed = problem.dgrad(),
                .batch_stride = g.groups > 1 ? read * written : 0},
          .b = {.batch_stride = read * positions},
          .c = {.batch_stride = written * positions}};
}

MatmulOperands OperandsOf(const ConvProblem& problem,
                          const ConvBuffers& buffers) {
  if (problem.wgrad) {
    return {.a = buffers.y,
            .b = buffers.x,
            .c = buffers.dw,
            .alpha = problem.scale,
            .beta = problem.accumulate ? 1.0 : 0.0};
  }
  const void* image = problem.fprop() ? buffers.x : buffers.y;
  if (problem.order == Order::kNchw) return {buffers.w, image, buffers.out};
  return {image, buffers.w, buffers.out, problem.bias ? buffers.bias : nullptr};
}

StatusOr<MatmulPlan> PlanProduct(const ConvRequest& request) {
  return MatmulPlan::Create(
      ProductOf(request.problem),
      {.allow_tf32 = request.policy.tensor_cores,
       .alignment = request.problem.alignment,
       .workspace_limit =
           std::min(kMostWorkspace, request.policy.effective_limit())});
}

class Pointwise final : public ConvSolver {
 public:
  Pointwise()
      : ConvSolver("pointwise", Role::kKernel,
                   feature::kFloat64 | feature::kBias) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    if (!g.is_pointwise()) {
      return Unsupported("it takes a 1x1 kernel with no stride or pad");
    }
    const bool is_planar_sample = problem.order == Order::kNchw && g.batch == 1;
    if (g.groups != 1 && !is_planar_sample) {
      return Unsupported("it takes groups only of one sample in NCHW");
    }
    if (problem.pass_count() != 1 || problem.has_bias_gradient()) {
      return Unsupported("it takes one convolution pass at a time");
    }
    if (problem.order == Order::kNchw &&
        (problem.bias || (problem.wgrad && !is_planar_sample))) {
      return Unsupported(
          "it takes a bias, and a batch's dW, only channels-last");
    }
    return request.policy.tensor_cores || problem.type == DataType::kFloat32
               ? OkStatus()
               : Unsupported("cuBLASLt would use tensor cores");
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    PF_ASSIGN_OR_RETURN(const MatmulPlan plan, PlanProduct(request));
    std::vector<Candidate> candidates(
        std::min(plan.num_algorithms(), kAlgorithmsToTry));
    for (size_t i = 0; i < candidates.size(); ++i) {
      candidates[i].config = std::to_string(i);
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    constexpr int64_t kTile = 64;
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    const int64_t rows = problem.order == Order::kNchw
                             ? g.y_positions() | g.group_channels()
                             : g.channels | g.filters;
    const bool has_vectors = problem.alignment == kMaxAlignment &&
                             rows * SizeOf(problem.type) % kMaxAlignment == 0;
    const auto [m, n, k] = GemmOf(problem);
    return Work{.kernel = StrCat("pointwise", has_vectors ? PassSuffix(problem)
                                                          : "_unaligned"),
                .bytes = LeastBytes(problem),
                .product_bytes =
                    BytesOf(problem, k * g.groups) *
                    static_cast<double>(RoundUp(m, kTile) * RoundUp(n, kTile)),
                .depth = problem.wgrad ? 0 : BytesOf(problem, k)};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const override {
    PF_ASSIGN_OR_RETURN(const MatmulPlan plan, PlanProduct(request));
    const int64_t algorithm = ParseInt(config).value_or(-1);
    if (algorithm < 0 || algorithm >= plan.num_algorithms()) {
      return InvalidArgument("cuBLASLt has no algorithm '", config, "'");
    }
    return LibraryPlan(
        plan.workspace_bytes(static_cast<int>(algorithm)),
        [plan, algorithm, problem = request.problem](const ConvBuffers& buffers,
                                                     const ConvLaunch& launch) {
          return plan.Run(OperandsOf(problem, buffers), launch.workspace,
                          launch.stream, static_cast<int>(algorithm));
        });
  }
};

}  // namespace

const ConvSolver& PointwiseSolver() {
  static const auto* const solver = new Pointwise;
  return *solver;
}

}  // namespace portafilter
