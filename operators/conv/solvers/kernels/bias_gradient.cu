#include <algorithm>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/bias_gradient.h"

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

// How many aligned vectors a plane may touch.
template <int N>
__host__ __device__ int64_t VectorsPerPlane(int64_t positions) {
  return positions % N == 0 ? positions / N : (positions + 2 * N - 2) / N;
}

// The part of an aligned vector of the tensor that lies in the plane which
// starts at `start`, and zeros for the rest.
template <typename T, int N>
__device__ __forceinline__ Packed<T, N> LoadWithin(const Task<T>& task,
                                                   int64_t start,
                                                   int64_t vector) {
  const int64_t first = (start & -N) + vector * N;
  const int64_t end = start + task.positions;
  if (first >= start && first + N <= end) {
    return Packed<T, N>::Load(task.values + first);
  }
  Packed<T, N> packed = {};
#pragma unroll
  for (int j = 0; j < N; ++j) {
    if (first + j >= start && first + j < end)
      packed[j] = task.values[first + j];
  }
  return packed;
}

// A block sums its part of one channel.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) SumPlanes(Task<T> task) {
  FollowEarlierKernel();
  constexpr int kAtOnce = 4;
  const int64_t per_plane = VectorsPerPlane<N>(task.positions);
  const int64_t vectors = task.batch * per_plane;
  const int64_t per_part = CeilDiv(vectors, gridDim.y);
  const int64_t end = std::min(vectors, (blockIdx.y + 1) * per_part);
  const int64_t sample_stride = task.channels * task.positions;
  const int64_t start_step = kThreads / per_plane * sample_stride;
  const int64_t vector_step = kThreads % per_plane;
  int64_t i = blockIdx.y * per_part + threadIdx.x;
  int64_t start = i / per_plane * sample_stride + blockIdx.x * task.positions;
  int64_t vector = i % per_plane;
  Accumulator<T> sum = 0;
  while (i < end) {
    Packed<T, N> loaded[kAtOnce] = {};
#pragma unroll
    for (Packed<T, N>& packed : loaded) {
      if (i < end) packed = LoadWithin<T, N>(task, start, vector);
      i += kThreads;
      start += start_step;
      vector += vector_step;
      if (vector >= per_plane) {
        vector -= per_plane;
        start += sample_stride;
      }
    }
#pragma unroll
    for (int j = 0; j < kAtOnce * N; ++j) sum += loaded[j / N][j % N];
  }
  sum = SumOverBlock(sum);
  if (threadIdx.x == 0) task.Store(blockIdx.x, sum);
}

// Channels last: x runs over vectors of channels, and y over rows.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) SumRows(Task<T> task) {
  FollowEarlierKernel();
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
  // Many short blocks even out the last wave.
  const size_t blocks = size_t{kBlocksPerMultiprocessor} * (planar ? 4 : 1) *
                        request.gpu.multiprocessors;
  const size_t part_bytes = layout.channels * sizeof(Accumulator<T>);
  const auto parts = std::max<size_t>(
      1, std::min<size_t>({blocks / shape.grid.x,
                           static_cast<size_t>(loads / kLeastLoads),
                           request.policy.effective_limit() / part_bytes}));
  shape.grid.y = parts;
  return {
      parts == 1 ? 0 : parts * part_bytes,
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
        const Task<T> task = {
            static_cast<const T*>(buffers.side(problem.sums)),
            problem.geometry.batch,
            layout.channels,
            layout.positions,
            Blend(problem),
            reinterpret_cast<Accumulator<T>*>(launch.workspace),
            static_cast<T*>(buffers.db)};
        PF_RETURN_IF_ERROR(LaunchEarly(planar ? SumPlanes<T, N> : SumRows<T, N>,
                                       shape, launch.stream, task));
        if (parts == 1) return OkStatus();
        return ReducePartials(problem, task.partials, parts, task.channels,
                              task.channels, buffers.db, launch.stream);
      }};
}

class BiasGradient final : public SingleCandidateSolver {
 public:
  BiasGradient()
      : SingleCandidateSolver("bias_gradient", Role::kKernel,
                              feature::kFloat64) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (problem.has_data_pass() || problem.wgrad) {
      return Unsupported("it computes only the bias gradient");
    }
    return problem.layout(problem.sums).channels <= INT32_MAX
               ? OkStatus()
               : Unsupported("there are over 2^31 channels");
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    return Work{"bias_gradient", LeastBytes(request.problem)};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& /*inner*/) const override {
    const ConvProblem& problem = request.problem;
    const Layout layout = problem.layout(problem.sums);
    const bool planar = layout.channel_stride() > 1 || layout.channels == 1;
    return DispatchFloat(problem.type, [&]<typename T>(T) {
      // Short planes are mostly edges.
      const bool wide =
          problem.alignment == kMaxAlignment &&
          ((planar ? layout.positions : layout.channels) % kPerVector<T> == 0 ||
           (planar && layout.positions > kWarpSize * kPerVector<T>));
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
