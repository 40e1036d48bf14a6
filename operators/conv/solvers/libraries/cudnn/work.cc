#include "operators/conv/solvers/libraries/cudnn/work.h"

#include <algorithm>
#include <cstdint>

namespace portafilter {
namespace {

// Its implicit GEMM has tiles of 128 by 32 to 256, and takes K in steps of 128
// bytes. Loading a tile's rows costs about as much as 64 more columns.
double PaddedProductBytes(const ConvProblem& problem) {
  constexpr int64_t kRows = 128;
  constexpr int64_t kColumns = 64;
  constexpr int64_t kStepBytes = 128;
  const ConvGeometry& g = problem.geometry;
  const auto [m, n, k] = GemmOf(problem);
  int64_t columns = n > kColumns / 2 ? RoundUp(n, kColumns) : kColumns / 2;
  columns += kColumns * CeilDiv(columns, 4 * kColumns);
  const double per_column =
      BytesOf(problem, g.groups * columns) * static_cast<double>(k);
  if (problem.wgrad) {
    return per_column * static_cast<double>(
                            RoundUp(g.group_channels(), kColumns) * g.taps());
  }
  const auto read = static_cast<int64_t>(BytesOf(
      problem, problem.fprop() ? g.group_channels() : g.group_filters()));
  return per_column * static_cast<double>(RoundUp(m, kRows)) *
         static_cast<double>(RoundUp(read, kStepBytes)) /
         static_cast<double>(read);
}

// Its tensor-core engines want whole vectors of channels, so they copy X, W and
// Y into the workspace unless those have them, or it is a plain matrix product.
double CopiedBytes(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const bool has_vectors =
      problem.order == Order::kNhwc &&
      (g.channels | g.filters) * SizeOf(problem.type) % kMaxAlignment == 0;
  if (has_vectors || (g.is_pointwise() && g.groups == 1)) return 0;
  return BytesOf(problem, g.x_size() + g.y_size() + g.w_size());
}

bool NeedsScalarEngine(const ConvRequest& request) {
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  return !request.policy.tensor_cores || problem.type == DataType::kFloat64 ||
         problem.alignment < kMaxAlignment ||
         std::max(g.x_size(), g.y_size()) > INT32_MAX ||
         CopiedBytes(problem) >
             static_cast<double>(request.policy.effective_limit());
}

// With a stride, the engine that it ranks first for a 1x1 filter or for few
// channels is often several times slower than its best.
const char* StridedRowInHalves(const ConvProblem& problem) {
  constexpr int64_t kFewChannels = 128;
  const bool is_thin = problem.geometry.channels < kFewChannels;
  if (problem.wgrad) return is_thin ? "cudnn_strided_thin_dw" : "cudnn_dw";
  if (problem.dgrad()) return is_thin ? "cudnn_phases_thin" : "cudnn_phases";
  return problem.geometry.taps() == 1 ? "cudnn_strided_1x1" : "cudnn_strided";
}

}  // namespace

bool IsDepthwise(const ConvGeometry& geometry) {
  return geometry.groups > 1 && geometry.group_channels() == 1;
}

Work CudnnWork(const ConvRequest& request) {
  constexpr int64_t kNarrowGroup = 32;
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  const char* pass = PassSuffix(problem);
  const char* order = problem.order == Order::kNchw ? "_nchw" : "";
  Work work = {.bytes = LeastBytes(problem)};
  if (IsDepthwise(g) || NeedsScalarEngine(request)) {
    work.kernel = IsDepthwise(g) && problem.alignment == kMaxAlignment
                      ? StrCat("cudnn_depthwise", pass)
                      : "cudnn_scalar";
    work.clocks = ScalarClocks(problem);
    return work;
  }
  if (g.groups > 1 && (g.group_channels() <= kNarrowGroup || g.taps() == 1)) {
    work.kernel = StrCat("cudnn_narrow", pass, order);
    work.product_bytes = MultiplyAdds(problem) *
                         BytesOf(problem, RoundUp(g.group_channels(), 8)) /
                         static_cast<double>(g.group_channels());
    return work;
  }
  const bool has_stride =
      std::ranges::any_of(g.axes, [](const auto& a) { return a.stride > 1; });
  const bool in_halves = SizeOf(problem.type) == 2;
  if (g.is_pointwise()) {
    work.kernel = StrCat("cudnn_pointwise", pass, order);
  } else if (has_stride && in_halves && problem.order == Order::kNhwc) {
    work.kernel = StridedRowInHalves(problem);
  } else {
    work.kernel =
        StrCat("cudnn", has_stride && problem.dgrad() ? "_phases" : pass,
               in_halves ? "" : "_f32", order);
  }
  work.bytes += 2 * CopiedBytes(problem);
  work.product_bytes = PaddedProductBytes(problem);
  if (!problem.wgrad) work.depth = BytesOf(problem, GemmOf(problem).k);
  return work;
}

}  // namespace portafilter
