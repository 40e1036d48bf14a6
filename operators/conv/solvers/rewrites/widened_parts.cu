#include <algorithm>
#include <bit>

#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/rewrites/widened_parts.h"

namespace portafilter {
namespace {

// Of a part's X and Y together. It keeps indices in 32 bits.
constexpr int64_t kMostValues = 1 << 28;

// Rows lie along the first axis that matters, so some of them are one run of
// memory: for each sample, or if channels come first, for each plane.
int RowAxis(const ConvGeometry& g) { return 3 - g.rank(); }

// All parts have one shape. Zeros stand in for what lies outside the tensors.
ConvProblem PartOf(ConvProblem problem, int64_t samples, int64_t rows) {
  ConvAxis& axis = problem.geometry.axes[RowAxis(problem.geometry)];
  if (rows < axis.out) {
    axis.in = (rows - 1) * axis.stride + axis.reach();
    axis.out = rows;
    axis.pad = 0;
  }
  problem.geometry.batch = samples;
  return {.geometry = problem.geometry,
          .type = DataType::kFloat32,
          .order = problem.order,
          .wgrad = true};
}

template <typename T>
struct WidenRuns {
  static constexpr int kPerThread = 4;
  static constexpr int kStep = 32;

  // A warp takes kPerThread neighbouring stretches, to keep loads in flight.
  __device__ void operator()(int64_t thread) const {
    const auto first =
        static_cast<int>(thread / kStep * kStep * kPerThread + thread % kStep);
    float values[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const auto [run, in_run] = length.Divide(first + i * kStep);
      const int64_t at = start + in_run;
      const bool inside = run < runs && at >= 0 && at < pitch;
      values[i] = inside ? static_cast<float>(from[run * pitch + at]) : 0.0F;
    }
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (first + i * kStep < count) to[first + i * kStep] = values[i];
    }
  }

  int count;
  Divisor length;  // Of a run in `to`.
  int64_t runs;    // That `from` still has.
  int64_t pitch;   // Of a run in `from`.
  int64_t start;   // In such a run. It may lie outside.
  const T* from;
  float* to;
};

class WidenedPlan {
 public:
  WidenedPlan(const ConvProblem& problem, const ConvProblem& part)
      : problem_(problem),
        part_(part),
        x_(layout_.Add(part.geometry.x_size() * sizeof(float))),
        y_(layout_.Add(part.geometry.y_size() * sizeof(float))),
        dw_(layout_.Add(part.geometry.w_size() * sizeof(float))),
        sums_(layout_.Add(part.geometry.w_size() * sizeof(float))) {}

  // Returns the whole workspace.
  StatusOr<size_t> PlanPart(InnerPlanner& inner) {
    const ConvGeometry& g = problem_.geometry;
    const int64_t runs =
        CeilDiv(g.batch, part_.geometry.batch) *
        CeilDiv(g.axes[RowAxis(g)].out, part_.geometry.axes[RowAxis(g)].out);
    PF_ASSIGN_OR_RETURN(plan_,
                        inner.PlanRepeated(part_, layout_.bytes(), runs));
    return layout_.bytes() + plan_.workspace_bytes;
  }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    const ConvGeometry& g = problem_.geometry;
    const ConvAxis& axis = g.axes[RowAxis(g)];
    const ConvAxis& part_axis = part_.geometry.axes[RowAxis(g)];
    std::byte* const memory = launch.workspace;
    ConvProblem adding = part_;
    for (int64_t n = 0; n < g.batch; n += part_.geometry.batch) {
      for (int64_t row = 0; row < axis.out; row += part_axis.out) {
        PF_RETURN_IF_ERROR(Widen(Side::kX, buffers.x, n,
                                 axis.source(row, 0) + part_axis.pad,
                                 memory + x_, launch.stream));
        PF_RETURN_IF_ERROR(
            Widen(Side::kY, buffers.y, n, row, memory + y_, launch.stream));
        PF_RETURN_IF_ERROR(
            plan_.run({.x = memory + x_, .y = memory + y_, .dw = memory + dw_},
                      launch.After(layout_.bytes())));
        PF_RETURN_IF_ERROR(ReducePartials(adding, memory + dw_, 1, 0,
                                          g.w_size(), memory + sums_,
                                          launch.stream));
        adding.accumulate = true;
      }
    }
    return ReducePartials(problem_, memory + sums_, 1, 0, g.w_size(),
                          buffers.dw, launch.stream);
  }

 private:
  Status Widen(Side side, const void* image, int64_t sample, int64_t row,
               std::byte* to, Stream stream) const {
    const ConvGeometry& g = problem_.geometry;
    const Layout layout = problem_.layout(side);
    const ConvAxis& axis = g.axes[RowAxis(g)];
    const int64_t runs = problem_.order == Order::kNchw ? layout.channels : 1;
    const int64_t pitch = layout.positions * layout.position_stride();
    const int64_t count = part_.size(side);
    return DispatchFloat(problem_.type, [&]<typename T>(T) {
      using Body = WidenRuns<T>;
      return LaunchForEachIndex(
          RoundUp(CeilDiv(count, Body::kPerThread), Body::kStep), stream,
          Body{static_cast<int>(count),
               Divisor(count / part_.geometry.batch / runs),
               std::min(part_.geometry.batch, g.batch - sample) * runs, pitch,
               pitch / (side == Side::kX ? axis.in : axis.out) * row,
               static_cast<const T*>(image) + layout.Index(sample, 0, 0),
               reinterpret_cast<float*>(to)});
    });
  }

  ConvProblem problem_;
  ConvProblem part_;
  WorkspaceLayout layout_;
  size_t x_, y_, dw_, sums_;
  ConvPlan plan_;
};

int64_t ValuesOf(const ConvProblem& part) {
  return part.geometry.x_size() + part.geometry.y_size();
}

// The largest size up to `most` that `fits`, evened out over the parts; or 0.
template <typename Fits>
int64_t LargestPart(int64_t most, const Fits& fits) {
  int64_t size = 0;
  for (int64_t step = std::bit_floor<uint64_t>(most); step > 0; step /= 2) {
    if (size + step <= most && fits(size + step)) size += step;
  }
  return size == 0 ? 0 : CeilDiv(most, CeilDiv(most, size));
}

}  // namespace

std::optional<std::string> WidenedPartsThatFit(const ConvProblem& problem,
                                               size_t bytes) {
  // The sums, the part's dW, and the inner plan's own partial sums.
  constexpr int64_t kFilterCopies = 6;
  const ConvGeometry& g = problem.geometry;
  const auto floats =
      static_cast<int64_t>((bytes - bytes / 16) / sizeof(float));
  // The inner plan may want channels-last copies of the copies.
  const int64_t room =
      std::min(kMostValues, (floats - kFilterCopies * g.w_size()) /
                                (problem.order == Order::kNchw ? 2 : 1));
  const int64_t all_rows = g.axes[RowAxis(g)].out;
  const int64_t samples = LargestPart(g.batch, [&](int64_t size) {
    return ValuesOf(PartOf(problem, size, all_rows)) <= room;
  });
  if (samples > 0) return StrCat(samples);
  const int64_t rows = LargestPart(all_rows, [&](int64_t size) {
    return ValuesOf(PartOf(problem, 1, size)) <= room;
  });
  if (rows > 0) return StrCat("1r", rows);
  return std::nullopt;
}

StatusOr<ConvPlan> PlanWidenedParts(const ConvProblem& problem,
                                    const std::string& config,
                                    InnerPlanner& inner) {
  const ConvGeometry& g = problem.geometry;
  const int64_t all_rows = g.axes[RowAxis(g)].out;
  const size_t mark = config.find('r');
  const int64_t samples = ParseInt(config.substr(0, mark)).value_or(0);
  const int64_t rows = mark == std::string::npos
                           ? all_rows
                           : ParseInt(config.substr(mark + 1)).value_or(0);
  if (samples < 1 || samples > g.batch || rows < 1 || rows > all_rows) {
    return InvalidArgument("'", config, "' is no part of the batch");
  }
  const ConvProblem part = PartOf(problem, samples, rows);
  if (ValuesOf(part) > kMostValues) {
    return Unsupported("a part has over 2^28 values");
  }
  WidenedPlan plan(problem, part);
  PF_ASSIGN_OR_RETURN(const size_t bytes, plan.PlanPart(inner));
  return ConvPlan{bytes, plan};
}

}  // namespace portafilter
