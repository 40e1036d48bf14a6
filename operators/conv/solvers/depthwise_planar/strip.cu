// Small 2D filters. An item is a strip of one column of the target, and lanes
// run along the rows, so any width and alignment is coalesced. The L1 cache
// serves the overlap of the windows.
//
// With X as the target, a stride s makes s * s phases, each a convolution with
// a stride of one and every s-th tap. A thread keeps to one phase.
#include <bit>

#include "operators/conv/solvers/depthwise_planar/solvers.h"
#include "operators/conv/solvers/depthwise_planar/streaming.h"

namespace portafilter::planar {
namespace {

// K x K values of the source, which move on by kStride for each of the target.
template <int K, int kStride>
struct Window {
  // On a multiprocessor: as many as leave each thread enough registers.
  static constexpr int LeastBlocks(bool gradients) {
    if (K == 5 || (K == 4 && gradients)) return 2;
    return K == 4 || (K == 3 && gradients) ? 3 : 4;
  }

  static constexpr int kSize = K;
  static constexpr int kStep = kStride;
  static constexpr int kRows = kStride == 1 ? 8 : 4;  // Of a strip.
  // Where the kStride x kStride values start that it adds to db.
  static constexpr int kOwned = (K - kStride + 1) / 2;
};

// A cell has one position of the target for each phase.
struct StripAxis {
  int source, target, kernel, pad;
  int first_cell;
};

struct Strips {
  // Of the window of cell 0.
  __host__ __device__ int Start(const StripAxis& axis, int phase,
                                int window) const {
    return to_x ? ((phase + axis.pad) >> log_phases) - (window - 1) : -axis.pad;
  }

  __device__ __forceinline__ int Tap(int row_phase, int column_phase, int i,
                                     int window) const {
    const auto along = [&](const StripAxis& axis, int phase, int j) {
      return to_x ? ((phase + axis.pad) & (phases - 1)) +
                        (window - 1 - j) * phases
                  : j;
    };
    const int y = along(rows, row_phase, i / window);
    const int x = along(columns, column_phase, i % window);
    return y < rows.kernel && x < columns.kernel ? y * columns.kernel + x : -1;
  }

  StripAxis rows, columns;
  bool to_x;
  int phases, log_phases;
  Divisor across, down;
  // A target plane's size, or 0 with no data pass. Given a flag instead, nvcc
  // would copy the loop and run out of registers.
  int stored;
};

// The values at `at`, `at + step` and so on that are within [0, limit).
template <typename T, int N>
__device__ __forceinline__ void LoadColumn(const T* plane, int at, int step,
                                           int limit, float (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i, at += step) {
    values[i] = InRange(at, limit) ? plane[at] : T{};
  }
}

template <typename T, typename W, bool kGradients>
__global__ void __launch_bounds__(kStreamThreads, W::LeastBlocks(kGradients))
    Strip(Strips strips, Streams<T> io) {
  constexpr int K = W::kSize;
  constexpr int kSourceRows = (W::kRows - 1) * W::kStep + K;
  const StripAxis& rows = strips.rows;
  const StripAxis& columns = strips.columns;
  const int phases = W::kStep == 1 ? strips.phases : 1;
  const int log_phases = W::kStep == 1 ? strips.log_phases : 0;
  const int warp = threadIdx.x / kWarpSize;
  const int row_phase = warp & (phases - 1);
  const int column_phase = threadIdx.x & (phases - 1);
  const auto [channel, part] = io.parts.Divide(blockIdx.x);

  float filter[K * K];
#pragma unroll
  for (int i = 0; i < K * K; ++i) {
    const int tap = strips.Tap(row_phase, column_phase, i, K);
    filter[i] =
        tap >= 0 && io.w != nullptr ? io.w[channel * io.taps + tap] : T{};
  }
  const float bias = io.bias != nullptr ? io.bias[channel] : T{};
  float gradients[K * K + 1] = {};

  const int top = strips.Start(rows, row_phase, K);
  const int left = strips.Start(columns, column_phase, K);
  const int source_plane = rows.source * columns.source;
  const int target_plane = rows.target * columns.target;
  const int end = std::min(io.items, (part + 1) * io.items_per_part);
#pragma unroll 1
  for (int item = part * io.items_per_part + (warp >> log_phases) * kWarpSize +
                  threadIdx.x % kWarpSize;
       item < end; item += kStreamThreads >> log_phases) {
    const auto [run, column] = strips.across.Divide(item);
    const auto [sample, strip] = strips.down.Divide(run);
    const int plane = sample * io.channels + channel;
    const int cell = rows.first_cell + strip * W::kRows;
    const int x = columns.first_cell * phases + column;

    const int source_x = (x >> log_phases) * W::kStep + left;
    const T* source = Settled(io.source + (plane * source_plane + source_x));
    float window[kSourceRows][K];
#pragma unroll
    for (int r = 0; r < kSourceRows; ++r) {
      const int y = cell * W::kStep + top + r;
      const T* row = source + y * columns.source;
#pragma unroll
      for (int j = 0; j < K; ++j) {
        const bool inside =
            InRange(y, rows.source) & InRange(source_x + j, columns.source);
        window[r][j] = inside ? row[j] : T{};
      }
    }

    const int first = plane * target_plane;
    const int at = (cell * phases + row_phase) * columns.target + x;
    const int step = phases * columns.target;
    const int limit = InRange(x, columns.target) ? target_plane : 0;
    float own[W::kRows];
    if constexpr (kGradients)
      LoadColumn(Settled(io.target + first), at, step, limit, own);
    float sums[W::kRows];
#pragma unroll
    for (int r = 0; r < W::kRows; ++r) {
      sums[r] = bias;
#pragma unroll
      for (int i = 0; i < K * K; ++i) {
        const float value = window[r * W::kStep + i / K][i % K];
        sums[r] += filter[i] * value;
        if constexpr (kGradients) gradients[i] += own[r] * value;
      }
#pragma unroll
      for (int i = 0; kGradients && i < W::kStep * W::kStep; ++i) {
        gradients[K * K] += window[r * W::kStep + W::kOwned + i / W::kStep]
                                  [W::kOwned + i % W::kStep];
      }
    }
    if constexpr (!kGradients) {
      if (io.residual != nullptr) {
        LoadColumn(Settled(io.residual + first), at, step, limit, own);
#pragma unroll
        for (int r = 0; r < W::kRows; ++r) sums[r] += own[r];
      }
      ActivateAll(io.activation, sums);
    }
    const int stored = kGradients ? std::min(limit, strips.stored) : limit;
    T* out = Settled(io.out + first);
#pragma unroll
    for (int r = 0; r < W::kRows; ++r) {
      if (InRange(at + r * step, stored)) out[at + r * step] = T(sums[r]);
    }
  }
  if constexpr (kGradients) {
    StoreGradients(io, gradients, phases, [&](int row, int column, int i) {
      return strips.Tap(row, column, i, K);
    });
  }
}

class DepthwiseStrip final : public StreamingSolver {
 public:
  DepthwiseStrip() : StreamingSolver("depthwise_strip") {}

 private:
  StatusOr<ConvPlan> Plan(const ConvRequest& request,
                          int turns) const override {
    const ConvGeometry& g = request.problem.geometry;
    const int64_t stride = g.width().stride;
    if (g.rank() != 2 || g.height().stride != stride ||
        g.height().dilation != 1 || g.width().dilation != 1) {
      return Unsupported("it takes 2D layers with one stride and no dilation");
    }
    // A strip's rows past the plane's end must not overflow an index.
    if (std::max(g.width().in, g.width().out) > (1 << 20)) {
      return Unsupported("a row has over 2^20 values");
    }
    const bool to_x = SourceOf(request.problem) == Side::kY;
    if (stride > (to_x ? kStreamWarps : 2) || (stride & (stride - 1)) != 0) {
      return Unsupported("it has no kernel for that stride");
    }
    const int64_t size = CeilDiv(std::max(g.height().kernel, g.width().kernel),
                                 to_x ? stride : 1);
    return DispatchNarrow(
        request.problem.type, [&]<typename T>(T) -> StatusOr<ConvPlan> {
          if (!to_x && stride == 2) {
            if (size <= 3) return PlanFor<T, Window<3, 2>>(request, turns);
            if (size == 4) return PlanFor<T, Window<4, 2>>(request, turns);
            if (size == 5) return PlanFor<T, Window<5, 2>>(request, turns);
          } else {
            if (size <= 2) return PlanFor<T, Window<2, 1>>(request, turns);
            if (size == 3) return PlanFor<T, Window<3, 1>>(request, turns);
            // With less to move, the arithmetic would be the limit.
            if constexpr (sizeof(T) == 4) {
              if (size <= 5) return PlanFor<T, Window<5, 1>>(request, turns);
            }
          }
          return Unsupported("the filter is too large");
        });
  }

  template <typename T, typename W>
  static StatusOr<ConvPlan> PlanFor(const ConvRequest& request, int turns) {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    Strips strips = {.to_x = SourceOf(problem) == Side::kY};
    strips.phases = strips.to_x ? static_cast<int>(g.width().stride) : 1;
    strips.log_phases = std::countr_zero(static_cast<unsigned>(strips.phases));
    // Returns the number of cells. They cover the target, and for db the
    // source.
    const auto describe = [&](const ConvAxis& from, StripAxis& axis) {
      axis = {static_cast<int>(strips.to_x ? from.out : from.in),
              static_cast<int>(strips.to_x ? from.in : from.out),
              static_cast<int>(from.kernel), static_cast<int>(from.pad)};
      int end = CeilDiv(axis.target, strips.phases);
      if (problem.has_bias_gradient()) {
        const int owned = strips.Start(axis, 0, W::kSize) + W::kOwned;
        axis.first_cell = std::min(0, FloorDiv(-owned, W::kStep));
        end = std::max(end, -FloorDiv(owned - axis.source, W::kStep));
      }
      return end - axis.first_cell;
    };
    strips.down = Divisor(CeilDiv(describe(g.height(), strips.rows), W::kRows));
    strips.across =
        Divisor(describe(g.width(), strips.columns) * strips.phases);
    if (problem.has_data_pass()) {
      strips.stored = strips.rows.target * strips.columns.target;
    }
    const int64_t items = g.batch * strips.down.value() * strips.across.value();
    PF_RETURN_IF_ERROR(CheckItems(problem, items));
    return PlanStreaming(request,
                         problem.wgrad ? Strip<T, W, true> : Strip<T, W, false>,
                         strips, items, kStreamThreads / strips.phases, turns);
  }
};

}  // namespace
}  // namespace portafilter::planar

namespace portafilter {

const ConvSolver& DepthwiseStripSolver() {
  static const auto* const solver = new planar::DepthwiseStrip;
  return *solver;
}

}  // namespace portafilter
