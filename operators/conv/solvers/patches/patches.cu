#include <algorithm>

#include "operators/conv/solvers/patches/patches.h"
#include "operators/conv/solvers/patches/product.h"

namespace portafilter {
namespace {

Status CheckWindows(const ConvProblem& problem) {
  const bool needs_all_of_x = problem.dgrad() || problem.sums == Side::kX;
  for (const ConvAxis& axis : problem.geometry.axes) {
    if (axis.pad != 0 || axis.tail() > 0)
      return Unsupported("there is padding");
    if (axis.reach() != axis.kernel) return Unsupported("there is dilation");
    if (axis.out > 1 && axis.kernel > axis.stride) {
      return Unsupported("the windows overlap");
    }
    if (needs_all_of_x && axis.in != axis.out * axis.kernel) {
      return Unsupported("some positions lie in no window");
    }
  }
  return OkStatus();
}

class Patches final : public TiledSolver {
 public:
  Patches() : TiledSolver("patches") {}

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    // Leaves room for tiles that overhang.
    constexpr int64_t kMostValues = INT32_MAX - (1 << 20);
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    PF_RETURN_IF_ERROR(CheckWindows(problem));
    if (std::max({g.x_size(), g.y_size(), g.w_size()}) > kMostValues) {
      return Unsupported("a tensor has about 2^31 values or more");
    }
    return ProductPlans(request, patches::Product(problem));
  }

  bool IsPreferred(const ConvRequest& request) const override {
    return request.problem.geometry.groups > 1;
  }
};

}  // namespace

const ConvSolver& PatchesSolver() {
  static const auto* const solver = new Patches;
  return *solver;
}

}  // namespace portafilter
