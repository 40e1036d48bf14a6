#include <algorithm>

#include "operators/conv/solvers/kernels/patches/patches.h"
#include "operators/conv/solvers/kernels/patches/product.h"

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
  Patches() : TiledSolver("patches", feature::kEpilogue) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    constexpr int64_t kLeastTile = 32;
    const ConvProblem& problem = request.problem;
    const auto [m, n, k] = GemmOf(problem);
    return Work{.kernel = StrCat("patches", PassSuffix(problem)),
                .bytes = LeastBytes(problem),
                .product_bytes = BytesOf(problem, k) *
                                 static_cast<double>(problem.geometry.groups *
                                                     RoundUp(m, kLeastTile) *
                                                     RoundUp(n, kLeastTile)),
                .depth = problem.wgrad ? 0 : BytesOf(problem, k)};
  }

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
};

}  // namespace

const ConvSolver& PatchesSolver() {
  static const auto* const solver = new Patches;
  return *solver;
}

}  // namespace portafilter
