#include "operators/conv/solvers/kernels/strided_signal/strided_signal.h"

#include <algorithm>

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/strided_signal/tiling.h"

namespace portafilter {
namespace strided_signal {
namespace {

Status CheckDataPass(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  if (g.width().kernel > kMostDataTaps || g.width().dilation % kStride == 0 ||
      g.channels % kVectorChannels != 0) {
    return Unsupported("dX needs up to ", kMostDataTaps,
                       " taps, an odd dilation and whole vectors of channels");
  }
  return problem.accumulate ? Unsupported("dX needs dW's memory for a while")
                            : OkStatus();
}

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver()
      : BoxSolver("strided_signal", feature::kNone, /*most_candidates=*/2,
                  Order::kNchw) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    if (problem.fprop() || !problem.wgrad || problem.sums == Side::kX ||
        g.groups != 1) {
      return Unsupported(
          "it computes dW, with a Conv's dX and db, for one group");
    }
    if (g.rank() != 1 || g.width().stride != kStride || g.width().kernel < 2) {
      return Unsupported("it takes one axis, with several taps and stride 2");
    }
    if (problem.dgrad()) PF_RETURN_IF_ERROR(CheckDataPass(problem));
    if (std::min(g.channels, g.filters) < kTileSide / 2) {
      return Unsupported("it has under ", kTileSide / 2, " channels");
    }
    if (g.width().in % kVectorChannels != 0 ||
        problem.alignment != kMaxAlignment) {
      return Unsupported("the rows of X are not whole, aligned vectors");
    }
    return CheckBoxIndexes(g);
  }

  double Launches(const ConvProblem& problem) const override {
    return problem.dgrad() ? 5 : 3;
  }

  size_t LeastWorkspace(const ConvProblem& problem) const override {
    return BytesOfCopy(problem.geometry);
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return RankTilings(request);
  }
};

}  // namespace
}  // namespace strided_signal

const ConvSolver& StridedSignalSolver() {
  static const auto* const solver = new strided_signal::Solver;
  return *solver;
}

}  // namespace portafilter
