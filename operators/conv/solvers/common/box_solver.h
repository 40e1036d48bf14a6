// The base of the solvers that feed Hopper's tensor cores from its copy engine.
// They take 16-bit tensors, in one order.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_SOLVER_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_SOLVER_H_

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operators/conv/solver.h"

namespace portafilter {

// A Tiling has a Name(), its estimated `clocks` on one multiprocessor, and a
// function MakePlan(problem, tiling) beside it.
template <typename Tiling>
class BoxSolver : public ConvSolver {
 public:
  BoxSolver(std::string_view name, Features features, size_t most_candidates,
            Order order = Order::kNhwc)
      : ConvSolver(name, Role::kKernel, features),
        most_candidates_(most_candidates),
        order_(order) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const final {
    const std::vector<Tiling> tilings = Rank(request);
    if (tilings.empty()) return std::nullopt;
    return Work{.kernel = RowOfRates(request.problem),
                .bytes = LeastBytes(request.problem),
                .clocks = tilings.front().clocks * request.gpu.multiprocessors,
                .launches = Launches(request.problem)};
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const final {
    std::vector<Candidate> candidates;
    for (const Tiling& tiling : Rank(request)) {
      if (candidates.size() == most_candidates_) break;
      candidates.push_back({tiling.Name()});
    }
    if (candidates.empty()) return Unsupported("no tile fits in shared memory");
    return candidates;
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& /*inner*/) const final {
    if constexpr (kIsBuilt) {
      for (const Tiling& tiling : Rank(request)) {
        if (tiling.Name() == config) return MakePlan(request.problem, tiling);
      }
    }
    return Unsupported("it has no tiling '", config, "' for this problem");
  }

 private:
#ifdef PF_WITHOUT_HOPPER
  static constexpr bool kIsBuilt = false;
#else
  static constexpr bool kIsBuilt = true;
#endif

  Status CheckClass(const ConvRequest& request) const final {
    const ConvProblem& problem = request.problem;
    if (request.gpu.compute_capability != 90 || !request.policy.tensor_cores) {
      return Unsupported("it needs the tensor cores of compute capability 9.0");
    }
    if (problem.order != order_ || SizeOf(problem.type) != 2) {
      return Unsupported("it takes only ",
                         order_ == Order::kNhwc ? "NHWC" : "NCHW",
                         " in 16 bits");
    }
    if (problem.geometry.empty()) return Unsupported("a tensor is empty");
    PF_RETURN_IF_ERROR(CheckLayer(problem));
    PF_RETURN_IF_ERROR(request.policy.CheckWorkspace(LeastWorkspace(problem)));
    return kIsBuilt ? OkStatus()
                    : Unsupported(
                          "this build lacks its kernels; add 90 to "
                          "PORTAFILTER_CUDA_ARCHITECTURES");
  }

  // The rest of CheckClass.
  virtual Status CheckLayer(const ConvProblem& problem) const = 0;
  // The rule would otherwise count on a plan that then does not fit.
  virtual size_t LeastWorkspace(const ConvProblem& /*problem*/) const {
    return 0;
  }
  // The quickest first.
  virtual std::vector<Tiling> Rank(const ConvRequest& request) const = 0;
  virtual double Launches(const ConvProblem& problem) const {
    return problem.wgrad ? 2 : 1;
  }
  virtual std::string RowOfRates(const ConvProblem& /*problem*/) const {
    return std::string(name());
  }

  size_t most_candidates_;
  Order order_;
};

// What the kernels' 32-bit indexes ask of a layer.
inline Status CheckBoxIndexes(const ConvGeometry& g) {
  constexpr int64_t kMost = int64_t{1} << 28;
  int64_t largest = std::max(
      g.w_size(), g.batch * std::max(g.x_positions(), g.y_positions()));
  for (const ConvAxis& axis : g.axes) {
    largest = std::max(
        {largest, axis.pad, -axis.pad, axis.reach(), axis.out * axis.stride});
  }
  return largest > kMost ? Unsupported("it has over 2^28 positions or weights")
                         : OkStatus();
}

// That, and what the copy engine asks of two channels-last images.
inline Status CheckBoxes(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if ((g.channels | g.filters) * SizeOf(problem.type) % kMaxAlignment != 0 ||
      problem.alignment != kMaxAlignment) {
    return Unsupported("the channels are not whole, aligned vectors");
  }
  return CheckBoxIndexes(g);
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_COMMON_BOX_SOLVER_H_
