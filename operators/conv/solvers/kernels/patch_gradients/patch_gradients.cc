#include "operators/conv/solvers/kernels/patch_gradients/patch_gradients.h"

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/patch_gradients/tiling.h"

namespace portafilter {
namespace patch_gradients {
namespace {

class Solver : public BoxSolver<Tiling> {
 public:
  Solver(std::string_view name, Features features)
      : BoxSolver(name, features, /*most_candidates=*/3) {}

 private:
  virtual Status CheckPasses(const ConvProblem& problem) const = 0;

  Status CheckLayer(const ConvProblem& problem) const final {
    const ConvGeometry& g = problem.geometry;
    PF_RETURN_IF_ERROR(CheckPasses(problem));
    if (g.groups != 1) return Unsupported("it takes one group");
    if (problem.statistics && g.batch > 1) {
      return Unsupported("it finds statistics only of the batch as one sample");
    }
    PF_RETURN_IF_ERROR(CheckBoxes(problem));
    for (const ConvAxis& axis : g.axes) {
      if (axis.pad != 0 || axis.stride != axis.kernel ||
          axis.reach() != axis.kernel || axis.in != axis.out * axis.kernel) {
        return Unsupported("the windows do not tile X");
      }
    }
    return Layer::Of(problem).source().blocks() <= kMostProducts
               ? OkStatus()
               : Unsupported("the data pass sums over more than ",
                             kMostProducts * kBlock, " values");
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const final {
    return RankTilings(request);
  }
};

class Backward final : public Solver {
 public:
  Backward() : Solver("patch_gradients", feature::kGradientFusions) {}

 private:
  std::string RowOfRates(const ConvProblem& problem) const override {
    return problem.statistics ? "patch_gradients_norm" : "patch_gradients";
  }

  Status CheckPasses(const ConvProblem& problem) const override {
    if (!problem.has_data_pass() || !problem.wgrad) {
      return Unsupported("it computes a data pass with dW");
    }
    if (problem.sums == problem.writes) {
      return Unsupported("it sums only what the data pass reads");
    }
    if (!problem.statistics) return OkStatus();
    const ConvStep* step = problem.after.data();
    if (step->kind == ConvStep::kAdd) ++step;
    if (step->kind == ConvStep::kSlope) ++step;
    return problem.dgrad() && step->kind == ConvStep::kCorrelate
               ? OkStatus()
               : Unsupported(
                     "its steps are a sum, a slope and a correlation of dX");
  }
};

class Forward final : public Solver {
 public:
  Forward() : Solver("patch_statistics", feature::kStatistics) {}

 private:
  Status CheckPasses(const ConvProblem& problem) const override {
    return problem.statistics
               ? OkStatus()
               : Unsupported("it computes a data pass with statistics");
  }
};

}  // namespace
}  // namespace patch_gradients

const ConvSolver& PatchGradientsSolver() {
  static const auto* const solver = new patch_gradients::Backward;
  return *solver;
}

const ConvSolver& PatchStatisticsSolver() {
  static const auto* const solver = new patch_gradients::Forward;
  return *solver;
}

}  // namespace portafilter
