#include <algorithm>
#include <functional>
#include <optional>

#include "core/shape.h"
#include "operators/conv/floor.h"
#include "operators/conv/solvers/common/phases.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/kernels/halo/halo.h"
#include "operators/conv/solvers/rewrites/staging/filters.h"
#include "operators/conv/solvers/rewrites/staging/rows.h"
#include "operators/conv/solvers/rewrites/staging/via_nhwc.h"

namespace portafilter {
namespace {

constexpr const char* kPlain = "plain";
constexpr const char* kFold = "fold";
// The data pass writes the planes itself, as `halo` can.
constexpr const char* kPlanes = "planes";
// Folding rounds the kernel up to whole strides. Beyond this it cannot pay.
constexpr int64_t kMostTapGrowth = 3;

// The forms of the two images, and the problem between them.
struct Staging {
  const RowsOfImage& form(Side side) const { return side == Side::kX ? x : y; }

  // An image that already is its rows is used where it lies.
  bool Copies(Side side) const {
    const RowsOfImage& rows = form(side);
    return rows.order == Order::kNchw || rows.alignment < kMaxAlignment ||
           rows.folds() || rows.row_channels != rows.channels;
  }

  bool CopiesOut() const { return Copies(inner.writes) && !writes_planes; }

  // Whether an inner pass reads that side.
  bool Reads(Side side) const { return inner.wgrad || inner.writes != side; }

  // Whether the workspace holds that side's rows.
  bool HoldsRows(Side side) const {
    return Reads(side) ? Copies(side) : CopiesOut();
  }

  ConvProblem DataPass() const {
    ConvProblem data = inner.OnlyDataPass();
    if (CopiesOut()) data = data.WithoutEpilogue();
    if (writes_planes) {
      data.form(ConvTensor::kOut).strides = data.PlanarStrides(data.writes);
    }
    return data;
  }

  RowsOfImage x;
  RowsOfImage y;
  ConvProblem inner;
  bool writes_planes = false;
};

Status Fold(Staging& staging) {
  ConvGeometry& g = staging.inner.geometry;
  const int64_t taps = g.taps();
  for (int a = 0; a < 3; ++a) {
    ConvAxis& axis = g.axes[a];
    if (axis.stride == 1 || axis.dilation != 1) continue;
    if (std::max({axis.kernel, axis.stride, std::abs(axis.pad)}) > 1 << 29) {
      return Unsupported("it has over 2^29 positions");
    }
    const int64_t kernel = StridePhases::OfPaddedAxis(axis).taps();
    // The padding goes into the copy too.
    staging.x.axes[a] = {axis.in, axis.out + kernel - 1, axis.stride, axis.pad};
    axis = {.in = axis.out + kernel - 1, .out = axis.out, .kernel = kernel};
    PF_RETURN_IF_ERROR(
        CheckShape(Shape{g.channels, g.taps(), staging.x.axes[a].phases}));
    g.channels *= staging.x.axes[a].phases;
  }
  if (g.groups != 1 || staging.x.phases() == 1 ||
      g.taps() * staging.x.phases() > kMostTapGrowth * taps) {
    return Unsupported("it has no stride worth folding");
  }
  return OkStatus();
}

bool CanWritePlanes(ConvRequest request, const Staging& staging) {
  const ConvProblem& problem = request.problem;
  if (!problem.has_data_pass() || problem.residual ||
      problem.order != Order::kNchw || problem.alignment != kMaxAlignment ||
      problem.layout(problem.writes).channels % kPerVector<Half> != 0) {
    return false;
  }
  request.problem = staging.DataPass();
  return HaloSolver().CheckApplicable(request).ok();
}

StatusOr<Staging> Stage(const ConvRequest& request, const std::string& config) {
  const ConvProblem& problem = request.problem;
  Staging staging = {PlainRows(problem, Side::kX, request.gpu.multiprocessors),
                     PlainRows(problem, Side::kY, request.gpu.multiprocessors),
                     problem};
  ConvProblem& inner = staging.inner;
  inner.order = Order::kNhwc;
  inner.alignment = kMaxAlignment;
  inner.geometry.channels = staging.x.row_channels;
  inner.geometry.filters = staging.y.row_channels;
  if (inner.geometry.groups > 1 && inner.geometry != problem.geometry) {
    return Unsupported("the groups' channels do not fill whole vectors");
  }
  if (config == kFold) PF_RETURN_IF_ERROR(Fold(staging));
  staging.writes_planes = config == kPlanes;
  if (staging.writes_planes && !CanWritePlanes(request, staging)) {
    return Unsupported("no kernel writes those planes");
  }
  if (!staging.Copies(Side::kX) && !staging.Copies(Side::kY)) {
    return Unsupported("it is channels-last already");
  }
  // Half the range leaves room for the last tile and for the shifts.
  constexpr int64_t kMost = INT32_MAX / 2;
  for (const RowsOfImage* form : {&staging.x, &staging.y}) {
    if (std::max({form->rows(), form->batch * form->positions(),
                  inner.geometry.w_size(), std::abs(form->axes[0].shift),
                  std::abs(form->axes[1].shift),
                  std::abs(form->axes[2].shift)}) > kMost) {
      return Unsupported("it has over 2^30 positions or weights");
    }
  }
  return staging;
}

class ViaNhwcPlan {
 public:
  ViaNhwcPlan(const ConvProblem& problem, const Staging& staging)
      : problem_(problem), staging_(staging) {
    // The filter gradient runs first, and then the data pass writes over the
    // copy that it no longer needs.
    x_ = layout_.Add(RowBytes(Side::kX));
    y_ = layout_.Add(RowBytes(Side::kY));
    w_ = layout_.Add(FilterBytes());
    if (SumsWhileCopying()) {
      sums_ = layout_.Add(BiasSumBytes(staging.form(problem.sums)));
    }
  }

  // Returns the whole workspace.
  StatusOr<size_t> PlanPasses(InnerPlanner& inner) {
    const auto plan = [&](bool wanted, const ConvProblem& pass,
                          ConvPlan& to) -> Status {
      if (!wanted) return OkStatus();
      PF_ASSIGN_OR_RETURN(to, inner.Plan(pass, layout_.bytes()));
      return OkStatus();
    };
    const ConvProblem data = staging_.DataPass();
    ConvProblem filter = staging_.inner.OnlyFilterGradient();
    filter.accumulate = false;
    PF_RETURN_IF_ERROR(plan(problem_.has_data_pass(), data, data_));
    PF_RETURN_IF_ERROR(plan(problem_.wgrad, filter, filter_));
    PF_RETURN_IF_ERROR(plan(problem_.has_bias_gradient() && !SumsWhileCopying(),
                            problem_.OnlyBiasGradient(), bias_));
    return layout_.bytes() +
           std::max({data_.workspace_bytes, filter_.workspace_bytes,
                     bias_.workspace_bytes});
  }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    const ConvLaunch rest = launch.After(layout_.bytes());
    std::byte* const weights = launch.workspace + w_;
    ConvBuffers staged = buffers;
    staged.w = staged.dw = weights;
    PF_RETURN_IF_ERROR(CopyIn(Side::kX, buffers, launch, staged.x));
    PF_RETURN_IF_ERROR(CopyIn(Side::kY, buffers, launch, staged.y));
    if (bias_.run) PF_RETURN_IF_ERROR(bias_.run(buffers, rest));
    if (filter_.run) {
      PF_RETURN_IF_ERROR(filter_.run(staged, rest));
      PF_RETURN_IF_ERROR(UnstageFilterGradient(
          problem_, staging_.inner, weights, buffers.dw, launch.stream));
    }
    if (!data_.run) return OkStatus();
    ConvLaunch of_data = rest;
    if (launch.packed == nullptr) {
      PF_RETURN_IF_ERROR(StageFilter(problem_, staging_.inner, buffers.w,
                                     weights, launch.stream));
    } else {
      staged.w = launch.packed;
      if (data_.pack) of_data.packed = launch.packed + FilterBytes();
    }
    if (!staging_.CopiesOut()) return data_.run(staged, of_data);
    staged.out = RowsOf(problem_.writes, launch);
    PF_RETURN_IF_ERROR(data_.run(staged, of_data));
    return RowsToImage(staging_.form(problem_.writes), staged.out,
                       {problem_, buffers}, launch.stream);
  }

  // The staged filter, and then what the inner plan makes of that.
  size_t packed_bytes() const { return FilterBytes() + data_.packed_bytes; }
  Status Pack(ConvBuffers buffers, std::byte* packed, Stream stream) const {
    PF_RETURN_IF_ERROR(
        StageFilter(problem_, staging_.inner, buffers.w, packed, stream));
    if (!data_.pack) return OkStatus();
    buffers.w = packed;
    return data_.pack(buffers, packed + FilterBytes(), stream);
  }

 private:
  size_t FilterBytes() const {
    return RoundUp(staging_.inner.geometry.w_size() * SizeOf(problem_.type),
                   kWorkspaceAlignment);
  }

  size_t RowBytes(Side side) const {
    return staging_.HoldsRows(side) ? staging_.form(side).row_bytes() : 0;
  }

  bool SumsWhileCopying() const {
    return problem_.has_bias_gradient() && problem_.order == Order::kNchw &&
           staging_.Reads(problem_.sums);
  }

  std::byte* RowsOf(Side side, const ConvLaunch& launch) const {
    return launch.workspace + (side == Side::kX ? x_ : y_);
  }

  Status CopyIn(Side side, const ConvBuffers& buffers, const ConvLaunch& launch,
                const void*& staged) const {
    if (!staging_.Reads(side) || !staging_.Copies(side)) return OkStatus();
    const RowsOfImage& form = staging_.form(side);
    std::byte* const rows = RowsOf(side, launch);
    staged = rows;
    if (SumsWhileCopying() && side == problem_.sums) {
      return ImageToRowsAndBiasGradient(problem_, form, buffers, rows,
                                        launch.workspace + sums_,
                                        launch.stream);
    }
    return ImageToRows(form, buffers.side(side), rows, nullptr, launch.stream);
  }

  ConvProblem problem_;
  Staging staging_;
  WorkspaceLayout layout_;
  size_t x_ = 0;
  size_t y_ = 0;
  size_t w_ = 0;
  size_t sums_ = 0;
  ConvPlan data_;
  ConvPlan filter_;
  ConvPlan bias_;
};

// Each copy that does not fit the L2 cache crosses memory twice more.
double LeastMicroseconds(const ConvRequest& request, const Staging& staging) {
  double time = FloorMicroseconds(staging.inner);
  for (const Side side : {Side::kX, Side::kY}) {
    const size_t bytes = staging.form(side).row_bytes();
    if (staging.HoldsRows(side) && bytes > request.gpu.l2_cache_bytes) {
      time += MicrosecondsToMove(2.0 * bytes - request.gpu.l2_cache_bytes);
    }
  }
  return time;
}

class ViaNhwc final : public ConvSolver {
 public:
  ViaNhwc() : ConvSolver("via_nhwc", Role::kRewrite, feature::kEpilogue) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (!problem.has_data_pass() && !problem.wgrad) {
      return Unsupported("there is no convolution pass");
    }
    if (problem.geometry.groups > 1 && problem.geometry.group_channels() == 1) {
      return Unsupported("depthwise layers are faster channels-first");
    }
    return Stage(request, kFold).ok() ? OkStatus()
                                      : Stage(request, kPlain).status();
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    std::vector<Candidate> candidates;
    for (const char* config : {kPlain, kFold, kPlanes}) {
      const StatusOr<Staging> staging = Stage(request, config);
      if (!staging.ok()) continue;
      candidates.push_back(
          {.config = config,
           .least_microseconds = LeastMicroseconds(request, *staging)});
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& config) const override {
    const ConvProblem& problem = request.problem;
    const StatusOr<Staging> staging = Stage(request, config);
    if (!staging.ok()) return std::nullopt;
    Work work = {.kernel = config == kFold ? "folding_copy" : "copy",
                 .launches = 0};
    const auto copy = [&](bool wanted, double bytes) {
      work.bytes += wanted ? bytes : 0;
      work.launches += wanted ? 1 : 0;
    };
    for (const Side side : {Side::kX, Side::kY}) {
      if (!staging->Copies(side)) continue;
      const double bytes = BytesOf(problem, problem.size(side)) +
                           static_cast<double>(staging->form(side).row_bytes());
      copy(problem.Reads(side), bytes);
      copy(problem.writes == side && staging->CopiesOut(), bytes);
    }
    const double filter =
        BytesOf(problem, 2 * staging->inner.geometry.w_size());
    copy(problem.has_data_pass(), filter);
    copy(problem.wgrad, filter);
    return work;
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& inner) const override {
    if (config != kPlain && config != kFold && config != kPlanes) {
      return InvalidArgument("there is no variant '", config, "'");
    }
    PF_ASSIGN_OR_RETURN(const Staging staging, Stage(request, config));
    ViaNhwcPlan plan(request.problem, staging);
    PF_ASSIGN_OR_RETURN(const size_t bytes, plan.PlanPasses(inner));
    if (request.problem.wgrad) return ConvPlan{bytes, plan};
    return ConvPlan{bytes, plan, plan.packed_bytes(),
                    std::bind_front(&ViaNhwcPlan::Pack, plan)};
  }
};

}  // namespace

const ConvSolver& ViaNhwcSolver() {
  static const auto* const solver = new ViaNhwc;
  return *solver;
}

}  // namespace portafilter
