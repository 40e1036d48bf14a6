#include <algorithm>

#include "operators/conv/floor.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/rewrites/staging/filters.h"
#include "operators/conv/solvers/rewrites/staging/rows.h"
#include "operators/conv/solvers/rewrites/staging/via_nchw.h"

namespace portafilter {
namespace {

// Below this the two extra copies cost more than any kernel can gain.
constexpr int64_t kLeastTaps = 16;

// Here the caller's tensors are the rows, and the copies are the images.
Status Run(const ConvProblem& problem, const ConvProblem& planar,
           const ConvPlan& plan, int multiprocessors,
           const std::array<std::byte*, 5>& copies, const ConvBuffers& buffers,
           const ConvLaunch& launch) {
  const auto [x, y, out, w, dw] = copies;
  for (const Side side : {Side::kX, Side::kY}) {
    if (!problem.Reads(side)) continue;
    PF_RETURN_IF_ERROR(RowsToImage(
        PlainRows(planar, side, multiprocessors), buffers.side(side),
        Epilogue(side == Side::kX ? x : y), launch.stream));
  }
  if (problem.has_data_pass()) {
    PF_RETURN_IF_ERROR(
        StageFilter(problem, planar, buffers.w, w, launch.stream));
  }
  if (problem.wgrad && problem.accumulate) {
    PF_RETURN_IF_ERROR(
        StageFilter(problem, planar, buffers.dw, dw, launch.stream));
  }
  PF_RETURN_IF_ERROR(
      plan.run({x, w, y, buffers.bias, nullptr, out, dw, buffers.db}, launch));
  if (problem.wgrad) {
    PF_RETURN_IF_ERROR(
        StageFilter(planar, problem, dw, buffers.dw, launch.stream));
  }
  if (!problem.has_data_pass()) return OkStatus();
  return ImageToRows(PlainRows(planar, problem.writes, multiprocessors), out,
                     buffers.out, nullptr, launch.stream);
}

class ViaNchw final : public ConvSolver {
 public:
  ViaNchw()
      : ConvSolver("via_nchw", Role::kRewrite,
                   feature::kEpilogue & ~feature::kResidual) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    if (problem.order != Order::kNhwc || g.group_channels() != 1 ||
        g.taps() < kLeastTaps || (!problem.has_data_pass() && !problem.wgrad)) {
      return Unsupported("it takes channels-last depthwise passes of ",
                         kLeastTaps, " taps or more");
    }
    if (problem.alignment < kMaxAlignment ||
        g.channels * SizeOf(problem.type) % kMaxAlignment != 0) {
      return Unsupported("the channels are not whole, aligned vectors");
    }
    return std::max({g.batch * g.x_positions(), g.batch * g.y_positions(),
                     g.w_size()}) > INT32_MAX / 2
               ? Unsupported("it has over 2^30 positions or weights")
               : OkStatus();
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    return std::vector<Candidate>{
        {.least_microseconds = 2 * FloorMicroseconds(request.problem)}};
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    return Work{
        .kernel = "copy",
        .bytes = 2 * LeastBytes(problem),
        .launches = problem.has_data_pass() && problem.wgrad ? 5.0 : 3.0};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    ConvProblem planar = problem;
    planar.order = Order::kNchw;
    // Of X, Y, the output, W and dW.
    const std::array<int64_t, 5> sizes = {
        problem.Reads(Side::kX) ? g.x_size() : 0,
        problem.Reads(Side::kY) ? g.y_size() : 0,
        problem.has_data_pass() ? problem.size(problem.writes) : 0, g.w_size(),
        g.w_size()};
    WorkspaceLayout layout;
    std::array<size_t, 5> offsets;
    for (size_t i = 0; i < sizes.size(); ++i) {
      offsets[i] = layout.Add(sizes[i] * SizeOf(problem.type));
    }
    PF_ASSIGN_OR_RETURN(const ConvPlan plan,
                        inner.Plan(planar, layout.bytes()));
    return ConvPlan{layout.bytes() + plan.workspace_bytes,
                    [=, multiprocessors = request.gpu.multiprocessors](
                        const ConvBuffers& buffers, const ConvLaunch& launch) {
                      std::array<std::byte*, 5> copies;
                      for (size_t i = 0; i < copies.size(); ++i) {
                        copies[i] = launch.workspace + offsets[i];
                      }
                      return Run(problem, planar, plan, multiprocessors, copies,
                                 buffers, launch.After(layout.bytes()));
                    }};
  }
};

}  // namespace

const ConvSolver& ViaNchwSolver() {
  static const auto* const solver = new ViaNchw;
  return *solver;
}

}  // namespace portafilter
