#include <algorithm>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/direct.h"

namespace portafilter {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 1 << 20;

// The position on the other side that tap `t` joins to `position`, or -1.
__device__ int64_t Partner(const ConvAxis& axis, bool from_y, int64_t position,
                           int64_t t) {
  if (from_y) {
    const int64_t source = axis.source(position, t);
    return source >= 0 && source < axis.in ? source : -1;
  }
  const int64_t offset = position + axis.pad - t * axis.dilation;
  if (offset < 0 || offset % axis.stride != 0) return -1;
  return offset / axis.stride < axis.out ? offset / axis.stride : -1;
}

// A thread computes one value of the data pass.
template <typename T>
struct DataValue {
  __device__ void operator()(int64_t index) const {
    const ConvGeometry& g = problem.geometry;
    const bool fprop = problem.fprop();
    const auto [sample, channel, position] =
        problem.layout(problem.writes).Locate(index);
    const Layout read = problem.layout(fprop ? Side::kX : Side::kY);
    const Layout filter = problem.filter_layout();
    const int64_t per_group = fprop ? g.group_filters() : g.group_channels();
    const int64_t terms = fprop ? g.group_channels() : g.group_filters();
    const int64_t first = channel / per_group * terms;
    const T* source = static_cast<const T*>(fprop ? buffers.x : buffers.y) +
                      read.Index(sample, first, 0);
    const T* weights = static_cast<const T*>(buffers.w) +
                       (fprop ? filter.Index(channel, 0, 0)
                              : filter.Index(first, channel % per_group, 0));
    const int64_t weight_step =
        fprop ? filter.channel_stride() : filter.Index(1, 0, 0);

    const auto& [d, h, w] = g.axes;
    const int64_t row = position / (fprop ? w.out : w.in);
    const int64_t column = position % (fprop ? w.out : w.in);
    const int64_t height = fprop ? h.out : h.in;
    Accumulator<T> sum = 0;
    for (int64_t td = 0; td < d.kernel; ++td) {
      const int64_t z = Partner(d, fprop, row / height, td);
      for (int64_t th = 0; z >= 0 && th < h.kernel; ++th) {
        const int64_t y = Partner(h, fprop, row % height, th);
        for (int64_t tw = 0; y >= 0 && tw < w.kernel; ++tw) {
          const int64_t x = Partner(w, fprop, column, tw);
          if (x < 0) continue;
          const int64_t at =
              fprop ? (z * h.in + y) * w.in + x : (z * h.out + y) * w.out + x;
          const int64_t tap = (td * h.kernel + th) * w.kernel + tw;
          for (int64_t i = 0; i < terms; ++i) {
            sum += source[read.Index(0, i, at)] *
                   weights[i * weight_step + tap * filter.position_stride()];
          }
        }
      }
    }
    Accumulator<T> sums[] = {sum + epilogue.Bias<T>(channel)};
    epilogue.Finish<T>(sums, VectorAt{index});
  }

  ConvProblem problem;
  ConvBuffers buffers;
  Epilogue epilogue;
};

// A block computes one value of dW at a time.
template <typename T>
__global__ void FilterGradient(ConvProblem problem, Blend blend, const T* x,
                               const T* y, T* dw) {
  const ConvGeometry& g = problem.geometry;
  const auto& [d, h, w] = g.axes;
  for (int64_t index = blockIdx.x; index < g.w_size(); index += gridDim.x) {
    const auto [k, c, tap] = problem.filter_layout().Locate(index);
    const int64_t channel = k / g.group_filters() * g.group_channels() + c;
    Accumulator<T> sum = 0;
    for (int64_t i = threadIdx.x; i < g.batch * g.y_positions();
         i += kThreads) {
      const int64_t sample = i / g.y_positions();
      const int64_t o = i % g.y_positions();
      const int64_t sz =
          Partner(d, true, o / w.out / h.out, tap / w.kernel / h.kernel);
      const int64_t sy =
          Partner(h, true, o / w.out % h.out, tap / w.kernel % h.kernel);
      const int64_t sx = Partner(w, true, o % w.out, tap % w.kernel);
      if (sz < 0 || sy < 0 || sx < 0) continue;
      sum += y[problem.layout(Side::kY).Index(sample, k, o)] *
             x[problem.layout(Side::kX).Index(sample, channel,
                                              (sz * h.in + sy) * w.in + sx)];
    }
    sum = SumOverBlock(sum);
    if (threadIdx.x == 0) blend.Store(sum, dw + index);
  }
}

template <typename T>
__global__ void BiasGradient(Layout layout, int64_t batch, Blend blend,
                             const T* values, T* db) {
  for (int64_t c = blockIdx.x; c < layout.channels; c += gridDim.x) {
    Accumulator<T> sum = 0;
    for (int64_t i = threadIdx.x; i < batch * layout.positions; i += kThreads) {
      sum +=
          values[layout.Index(i / layout.positions, c, i % layout.positions)];
    }
    sum = SumOverBlock(sum);
    if (threadIdx.x == 0) blend.Store(sum, db + c);
  }
}

LaunchShape BlockForEach(int64_t count) {
  return {static_cast<unsigned>(std::min(count, kMaxBlocks)), kThreads};
}

template <typename T>
Status Run(const ConvProblem& problem, const ConvBuffers& buffers,
           Stream stream) {
  if (problem.has_data_pass()) {
    PF_RETURN_IF_ERROR(
        LaunchForEachIndex(problem.size(problem.writes), stream,
                           DataValue<T>{problem, buffers, {problem, buffers}}));
    PF_RETURN_IF_ERROR(NormalizeOutput(problem, buffers.out, stream));
  }
  if (problem.wgrad) {
    PF_RETURN_IF_ERROR(Launch(
        FilterGradient<T>, BlockForEach(problem.geometry.w_size()), stream,
        problem, Blend(problem), static_cast<const T*>(buffers.x),
        static_cast<const T*>(buffers.y), static_cast<T*>(buffers.dw)));
  }
  if (!problem.has_bias_gradient()) return OkStatus();
  const Layout layout = problem.layout(problem.sums);
  return Launch(BiasGradient<T>, BlockForEach(layout.channels), stream, layout,
                problem.geometry.batch, Blend(problem),
                static_cast<const T*>(buffers.side(problem.sums)),
                static_cast<T*>(buffers.db));
}

class Direct final : public SingleCandidateSolver {
 public:
  Direct()
      : SingleCandidateSolver("direct", Role::kLastResort, feature::kPlain) {}

  Status CheckClass(const ConvRequest& /*request*/) const override {
    return OkStatus();
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& /*inner*/) const override {
    return ConvPlan{0, [problem = request.problem](const ConvBuffers& buffers,
                                                   const ConvLaunch& launch) {
                      return DispatchFloat(problem.type, [&]<typename T>(T) {
                        return Run<T>(problem, buffers, launch.stream);
                      });
                    }};
  }
};

}  // namespace

const ConvSolver& DirectSolver() {
  static const auto* const solver = new Direct;
  return *solver;
}

}  // namespace portafilter
