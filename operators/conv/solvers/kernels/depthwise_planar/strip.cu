// Small 2D filters. An item is a strip of one column of the target, and lanes
// run along the rows, so any width and alignment is coalesced. The L1 cache
// serves the overlap of the windows.
//
// With X as the target, a stride s makes s * s phases, each a convolution with
// a stride of one and every s-th tap. A thread keeps to one phase.
#include <bit>

#include "operators/conv/solvers/common/phases.h"
#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"
#include "operators/conv/solvers/kernels/depthwise_planar/streaming.h"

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

// A macropixel has one position of the target for each phase.
struct StripAxis {
  int source, target, kernel, pad;
  StridePhases split;
  int first_macropixel;
};

struct Strips {
  // Of the window of macropixel 0.
  __host__ __device__ int Start(const StripAxis& axis, int phase,
                                int window) const {
    return to_x ? ((phase + axis.pad) >> log_phases) - (window - 1) : -axis.pad;
  }

  __device__ __forceinline__ int Tap(int row_phase, int column_phase, int i,
                                     int window) const {
    const auto along = [&](const StripAxis& axis, int phase, int j) {
      if (!to_x) return j < axis.kernel ? j : -1;
      // Saying so spares the kernel a division.
      StridePhases split = axis.split;
      split.dilation = 1;
      return split.FilterTap(phase, Start(axis, phase, window) + j);
    };
    const int y = along(rows, row_phase, i / window);
    const int x = along(columns, column_phase, i % window);
    return y >= 0 && x >= 0 ? y * columns.kernel + x : -1;
  }

  StripAxis rows, columns;
  bool to_x;
  int phases, log_phases;
  Divisor across, down;
  // A target plane's size, or 0 with no data pass. Given a flag instead, nvcc
  // would copy the loop and run out of registers.
  int stored;
};

// The location of an item's sums, for the epilogue: those of `at`, `at + step`
// and so on that are within [0, limit) of the plane at `first`.
struct ColumnInPlane {
  template <typename T, int N>
  __device__ __forceinline__ void Load(const T* tensor,
                                       float (&values)[N]) const {
    const T* const plane = Settled(tensor + first);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = InRange(at + i * step, limit) ? plane[at + i * step] : T{};
    }
  }

  template <typename T, int N>
  __device__ __forceinline__ void Store(const float (&sums)[N],
                                        T* tensor) const {
    T* const plane = Settled(tensor + first);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (InRange(at + i * step, limit)) plane[at + i * step] = T(sums[i]);
    }
  }

  int first, at, step, limit;
};

template <typename T, typename W, bool kGradients>
__global__ void __launch_bounds__(kStreamThreads, W::LeastBlocks(kGradients))
    Strip(Strips strips, Streams<T> io) {
  FollowEarlierKernel();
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
  const Epilogue& epilogue = io.epilogue;
  const float bias = epilogue.Bias<T>(channel);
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
    const int macropixel = rows.first_macropixel + strip * W::kRows;
    const int x = columns.first_macropixel * phases + column;

    const int source_x = (x >> log_phases) * W::kStep + left;
    const T* source = Settled(io.source + (plane * source_plane + source_x));
    float window[kSourceRows][K];
#pragma unroll
    for (int r = 0; r < kSourceRows; ++r) {
      const int y = macropixel * W::kStep + top + r;
      const T* row = source + y * columns.source;
#pragma unroll
      for (int j = 0; j < K; ++j) {
        const bool inside =
            InRange(y, rows.source) & InRange(source_x + j, columns.source);
        window[r][j] = inside ? row[j] : T{};
      }
    }

    ColumnInPlane location = {
        plane * target_plane,
        (macropixel * phases + row_phase) * columns.target + x,
        phases * columns.target, InRange(x, columns.target) ? target_plane : 0};
    float own[W::kRows];
    if constexpr (kGradients) location.Load(io.target, own);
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
    if constexpr (kGradients) {
      location.limit = std::min(location.limit, strips.stored);
      location.Store(sums, epilogue.out<T>());
    } else {
      epilogue.Finish<T>(sums, location);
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
    return DispatchWordType(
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
    // Returns the number of macropixels. They cover the target, and for db the
    // source.
    const auto describe = [&](const ConvAxis& from, StripAxis& axis) {
      axis = {static_cast<int>(strips.to_x ? from.out : from.in),
              static_cast<int>(strips.to_x ? from.in : from.out),
              static_cast<int>(from.kernel), static_cast<int>(from.pad),
              StridePhases(from, 0)};
      int end = CeilDiv(axis.target, strips.phases);
      if (problem.has_bias_gradient()) {
        const int owned = strips.Start(axis, 0, W::kSize) + W::kOwned;
        axis.first_macropixel = std::min(0, FloorDiv(-owned, W::kStep));
        end = std::max(end, -FloorDiv(owned - axis.source, W::kStep));
      }
      return end - axis.first_macropixel;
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
