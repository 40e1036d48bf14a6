#include "operators/conv/solvers/kernels/strided_signal/strided_signal.h"

#include <algorithm>

#include "operators/conv/solvers/common/box_solver.h"
#include "operators/conv/solvers/kernels/strided_signal/forward_tiling.h"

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

Status CheckForwardPass(const ConvGeometry& g) {
  const ConvAxis& axis = g.width();
  if (axis.kernel > kMostDataTaps || axis.dilation != 1 ||
      axis.pad != CentringPad(static_cast<int>(axis.kernel))) {
    return Unsupported("Y needs up to ", kMostDataTaps,
                       " taps, no dilation and a pad of (taps - 1) / 2");
  }
  if (g.channels % kVectorChannels != 0 || axis.out % kRun != 0) {
    return Unsupported("Y needs whole vectors of channels, and runs of ", kRun,
                       " outputs");
  }
  return OkStatus();
}

class Solver final : public BoxSolver<Tiling> {
 public:
  Solver()
      : BoxSolver("strided_signal", feature::kBias | feature::kRelu,
                  /*most_candidates=*/2, Order::kNchw) {}

 private:
  Status CheckLayer(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    const bool is_forward = problem.fprop() && problem.pass_count() == 1;
    const bool is_backward = !problem.fprop() && problem.wgrad &&
                             problem.sums != Side::kX &&
                             !problem.has_epilogue();
    if (!(is_forward || is_backward) || g.groups != 1) {
      return Unsupported(
          "it computes Y alone, or dW with a Conv's dX and db, for one group");
    }
    if (g.rank() != 1 || g.width().stride != kStride || g.width().kernel < 2) {
      return Unsupported("it takes one axis, with several taps and stride 2");
    }
    if (is_forward) PF_RETURN_IF_ERROR(CheckForwardPass(g));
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
    if (problem.fprop()) return problem.constant_filter ? 1 : 2;
    return problem.dgrad() ? 5 : 3;
  }

  size_t LeastWorkspace(const ConvProblem& problem) const override {
    const ConvGeometry& g = problem.geometry;
    return problem.fprop() ? g.w_size() * SizeOf(problem.type) : BytesOfCopy(g);
  }

  std::vector<Tiling> Rank(const ConvRequest& request) const override {
    return request.problem.fprop() ? RankForwardTilings(request)
                                   : RankTilings(request);
  }

  std::string RowOfRates(const ConvProblem& problem) const override {
    return problem.fprop() ? "strided_signal_forward" : "strided_signal";
  }
};

}  // namespace
}  // namespace strided_signal

const ConvSolver& StridedSignalSolver() {
  static const auto* const solver = new strided_signal::Solver;
  return *solver;
}

}  // namespace portafilter
