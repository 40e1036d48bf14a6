#include <algorithm>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/bias_gradient.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"

namespace portafilter {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerMultiprocessor = 8;
// Fewer loads than this for a thread are not worth another part.
constexpr int kLeastLoads = 8;

// The tensor is cut into `parts`. With one part the kernels store the gradient
// themselves; with more they leave partial sums, a row of channels for each.
template <typename T>
struct Task {
  __device__ void Store(int64_t channel, Accumulator<T> sum) const {
    if (gridDim.y == 1) {
      blend.Store(sum, gradient + channel);
    } else {
      partials[blockIdx.y * channels + channel] = sum;
    }
  }

  const T* values;
  int64_t batch;
  int64_t channels;
  int64_t positions;
  Blend blend;
  Accumulator<T>* partials;
  T* gradient;
};

// A block sums its part of one channel.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) SumPlanes(Task<T> task) {
  const int64_t per_plane = task.positions / N;
  const int64_t vectors = task.batch * per_plane;
  const int64_t per_part = CeilDiv(vectors, gridDim.y);
  const int64_t end = std::min(vectors, (blockIdx.y + 1) * per_part);
  const T* first_plane = task.values + blockIdx.x * task.positions;
  Accumulator<T> sum = 0;
#pragma unroll 4
  for (int64_t i = blockIdx.y * per_part + threadIdx.x; i < end;
       i += kThreads) {
    const int64_t sample = i / per_plane;
    const auto packed = Packed<T, N>::Load(
        first_plane + sample * task.channels * task.positions +
        (i - sample * per_plane) * N);
#pragma unroll
    for (int j = 0; j < N; ++j) sum += packed[j];
  }
  sum = SumOverBlock(sum);
  if (threadIdx.x == 0) task.Store(blockIdx.x, sum);
}

// Channels last: x runs over vectors of channels, and y over rows.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) SumRows(Task<T> task) {
  __shared__ Accumulator<T> shared[kThreads * N];
  const int width = blockDim.x * N;
  const int64_t first = int64_t{blockIdx.x} * width;
  const int64_t channel = first + threadIdx.x * N;
  Accumulator<T> sums[N] = {};
  if (channel < task.channels) {
#pragma unroll 4
    for (int64_t row = blockIdx.y * blockDim.y + threadIdx.y;
         row < task.batch * task.positions; row += gridDim.y * blockDim.y) {
      const auto packed =
          Packed<T, N>::Load(task.values + row * task.channels + channel);
#pragma unroll
      for (int j = 0; j < N; ++j) sums[j] += packed[j];
    }
  }
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
  for (int j = 0; j < N; ++j) shared[thread * N + j] = sums[j];
  __syncthreads();
  for (int column = thread; column < width && first + column < task.channels;
       column += blockDim.x * blockDim.y) {
    Accumulator<T> sum = 0;
    for (unsigned y = 0; y < blockDim.y; ++y) sum += shared[y * width + column];
    task.Store(first + column, sum);
  }
}

template <typename T, int N>
ConvPlan MakePlan(const ConvRequest& request, bool planar) {
  const ConvProblem& problem = request.problem;
  const Layout layout = problem.layout(problem.sums);
  const int64_t rows = problem.geometry.batch * layout.positions;
  LaunchShape shape = {static_cast<unsigned>(layout.channels), kThreads};
  int64_t loads = rows / N / kThreads;
  if (!planar) {
    const int64_t vectors = layout.channels / N;
    shape.grid.x = CeilDiv(vectors, kWarpSize);
    shape.block.x = CeilDiv(vectors, shape.grid.x);
    shape.block.y = kThreads / shape.block.x;
    loads = rows / shape.block.y;
  }
  const size_t part_bytes = layout.channels * sizeof(Accumulator<T>);
  const auto parts = std::max<size_t>(
      1, std::min<size_t>({size_t{kBlocksPerMultiprocessor} *
                               request.gpu.multiprocessors / shape.grid.x,
                           static_cast<size_t>(loads / kLeastLoads),
                           request.policy.effective_limit() / part_bytes}));
  shape.grid.y = parts;
  return {parts == 1 ? 0 : parts * part_bytes,
          [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
            const Task<T> task = {
                static_cast<const T*>(buffers.side(problem.sums)),
                problem.geometry.batch,
                layout.channels,
                layout.positions,
                Blend(problem),
                reinterpret_cast<Accumulator<T>*>(launch.workspace),
                static_cast<T*>(buffers.db)};
            PF_RETURN_IF_ERROR(Launch(planar ? SumPlanes<T, N> : SumRows<T, N>,
                                      shape, launch.stream, task));
            if (parts == 1) return OkStatus();
            return ReducePartials(problem, task.partials, parts, task.channels,
                                  task.channels, buffers.db, launch.stream);
          }};
}

class BiasGradient final : public SingleCandidateSolver {
 public:
  BiasGradient() : SingleCandidateSolver("bias_gradient", Role::kKernel) {}

  Status CheckApplicable(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (problem.has_data_pass() || problem.wgrad) {
      return Unsupported("it computes only the bias gradient");
    }
    return problem.layout(problem.sums).channels <= INT32_MAX
               ? OkStatus()
               : Unsupported("there are over 2^31 channels");
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& /*inner*/) const override {
    const ConvProblem& problem = request.problem;
    const Layout layout = problem.layout(problem.sums);
    const bool planar = layout.channel_stride() > 1 || layout.channels == 1;
    return DispatchFloat(problem.type, [&]<typename T>(T) {
      const bool wide =
          problem.alignment == kMaxAlignment &&
          (planar ? layout.positions : layout.channels) % kPerVector<T> == 0;
      return wide ? MakePlan<T, kPerVector<T>>(request, planar)
                  : MakePlan<T, 1>(request, planar);
    });
  }
};

}  // namespace

const ConvSolver& BiasGradientSolver() {
  static const auto* const solver = new BiasGradient;
  return *solver;
}

}  // namespace portafilter
