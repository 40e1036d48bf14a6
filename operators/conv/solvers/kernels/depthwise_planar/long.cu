// Long 1D filters on the float32 units. Each of the three passes is
//   out[i] = sum over j of taps[j] * signal[i + j - pad]
// where dW takes dY for the taps, and also sums over the batch.
#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <vector>

#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/tiled_solver.h"
#include "operators/conv/solvers/kernels/depthwise_planar/partial_sums.h"
#include "operators/conv/solvers/kernels/depthwise_planar/planar.h"
#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"

namespace portafilter::planar {
namespace {

constexpr int kWarps = 4;
// A lane's outputs. Lanes that read 48 bytes apart never clash in a bank.
constexpr int kRun = 12;
constexpr int kChunk = kWarpSize * kRun;

struct Task {
  int outputs, taps, signal, pad;  // Of one line.
  bool flipped;
  int log_team;  // Of the lanes that share the taps, and lie along a tile.
  int warps;
  Divisor tiles, channels;
  const void* tap_values;
  const void* signal_values;
  Epilogue epilogue;

  // Only for dW.
  int batch, parts;
  float* partials;  // If there are several parts.
  void* dw;
  Blend blend;
};

// A warp's own shared memory.
struct alignas(16) Stage {
  float taps[kChunk];
  float signal[2 * kChunk];
};

__device__ __forceinline__ void LoadRun(const float* from, float* run) {
#pragma unroll
  for (int i = 0; i < kRun; i += kPerVector<float>) {
    const auto packed = Packed<float, kPerVector<float>>::Load(from + i);
    memcpy(run + i, packed.values, sizeof(packed));
  }
}

// The outputs of one warp. Its teams each sum a share of a chunk's taps.
class Tile {
 public:
  __device__ __forceinline__ Tile(const Task& task, int index, Stage& stage)
      : task_(task),
        stage_(stage),
        lane_(threadIdx.x % kWarpSize),
        size_(kRun << task.log_team),
        first_(index * size_),
        // The other taps meet only padding.
        begin_(std::max(0, task.pad - first_ - size_ + 1)),
        end_(std::min(task.taps, task.signal + task.pad - first_)) {}

  __device__ __forceinline__ int chunks() const {
    return CeilDiv(std::max(end_ - begin_, 0), kChunk);
  }

  template <typename T>
  __device__ __forceinline__ void Add(int chunk, int tap_line,
                                      int signal_line) {
    const int begin = begin_ + chunk * kChunk;
    const int log_teams = kLogWarpSize - task_.log_team;
    const int count = std::min(end_ - begin, int{kChunk});
    const int share = (((count - 1) >> log_teams) / kRun + 1) * kRun;
    const int staged = share << log_teams;
    const T* const taps =
        static_cast<const T*>(task_.tap_values) + tap_line * task_.taps;
    const T* const signal =
        static_cast<const T*>(task_.signal_values) + signal_line * task_.signal;
    __syncwarp();
#pragma unroll 4
    for (int j = lane_; j < staged; j += kWarpSize) {
      const int at = task_.flipped ? task_.taps - 1 - begin - j : begin + j;
      stage_.taps[j] = j < count ? taps[at] : T{};
    }
#pragma unroll 8
    for (int j = lane_; j < staged + size_; j += kWarpSize) {
      const int at = first_ + begin + j - task_.pad;
      stage_.signal[j] = InRange(at, task_.signal) ? signal[at] : T{};
    }
    __syncwarp();
    Multiply(share);
  }

  // Calls store(output, sum), with neighbouring outputs in neighbouring lanes.
  template <typename Store>
  __device__ __forceinline__ void Finish(const Store& store) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRun; ++i) stage_.taps[lane_ * kRun + i] = sums_[i];
    __syncwarp();
    const int count = std::min(size_, task_.outputs - first_);
#pragma unroll 1
    for (int i = lane_; i < count; i += kWarpSize) {
      float sum = stage_.taps[i];
#pragma unroll 1
      for (int at = i + size_; at < kChunk; at += size_) sum += stage_.taps[at];
      store(first_ + i, sum);
    }
  }

 private:
  static constexpr int kLogWarpSize = std::countr_zero(unsigned{kWarpSize});

  __device__ __forceinline__ void Multiply(int share) {
    const int offset = (lane_ >> task_.log_team) * share;
    const int member = lane_ & ((1 << task_.log_team) - 1);
    const float* const signal = stage_.signal + offset + member * kRun;
    float window[2 * kRun];
    LoadRun(signal, window);
#pragma unroll 2
    for (int start = 0; start < share; start += kRun) {
      float taps[kRun];
      LoadRun(stage_.taps + offset + start, taps);
      LoadRun(signal + start + kRun, window + kRun);
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
#pragma unroll
        for (int i = 0; i < kRun; ++i) sums_[i] += taps[j] * window[i + j];
      }
#pragma unroll
      for (int i = 0; i < kRun; ++i) window[i] = window[kRun + i];
    }
  }

  const Task& task_;
  Stage& stage_;
  int lane_, size_, first_, begin_, end_;
  float sums_[kRun] = {};
};

template <typename T, bool kFilterGradient>
__global__ void __launch_bounds__(kWarps* kWarpSize, 7)
    Correlate(const __grid_constant__ Task task) {
  FollowEarlierKernel();
  __shared__ Stage stages[kWarps];
  const int warp = blockIdx.x * kWarps + threadIdx.x / kWarpSize;
  if (warp >= task.warps) return;
  // A block's warps have the same tile of different lines, so they end
  // together where the padding makes tiles unequal.
  const auto [plane, channel] = task.channels.Divide(warp);
  const auto [outer, index] = task.tiles.Divide(plane);
  const int channels = task.channels.value();
  const int line = outer * channels + channel;
  Tile tile(task, index, stages[threadIdx.x / kWarpSize]);
  const int chunks = tile.chunks();
  if constexpr (kFilterGradient) {
#pragma unroll 1
    for (int unit = outer; unit < task.batch * chunks; unit += task.parts) {
      const int source = unit % task.batch * channels + channel;
      tile.Add<T>(unit / task.batch, source, source);
    }
    const int64_t start = int64_t{line} * task.outputs;
    tile.Finish([&](int tap, float sum) {
      if (task.partials != nullptr) {
        task.partials[start + tap] = sum;
      } else {
        task.blend.Store(sum, static_cast<T*>(task.dw) + start + tap);
      }
    });
  } else {
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      tile.Add<T>(chunk, channel, line);
    }
    const float bias = task.epilogue.Bias<T>(channel);
    tile.Finish([&](int position, float sum) {
      float sums[] = {sum + bias};
      task.epilogue.Finish<T>(sums, VectorAt{line * task.outputs + position});
    });
  }
}

// All but the team and the tensors.
Task TaskOf(const ConvProblem& problem) {
  const ConvAxis& axis = problem.geometry.width();
  const auto x = static_cast<int>(axis.in);
  const auto y = static_cast<int>(axis.out);
  const auto w = static_cast<int>(axis.kernel);
  const auto pad = static_cast<int>(axis.pad);
  const bool flipped = problem.dgrad();
  return {.outputs = problem.wgrad ? w
                     : flipped     ? x
                                   : y,
          .taps = problem.wgrad ? y : w,
          .signal = flipped ? y : x,
          .pad = flipped ? w - 1 - pad : pad,
          .flipped = flipped,
          .channels = Divisor(problem.geometry.channels),
          .batch = static_cast<int>(problem.geometry.batch),
          .blend = Blend(problem)};
}

// Of a line on one warp, in instructions. A small team wastes less on the
// padding and on the last tile, but stages the taps more often.
double CostOf(const Task& task, int log_team) {
  constexpr int kMostSampled = 64;
  constexpr double kTileCost = 120;
  constexpr double kStagedCost = 0.3;
  const int size = kRun << log_team;
  const int tiles = CeilDiv(task.outputs, size);
  const int step = CeilDiv(tiles, kMostSampled);
  double cost = 0;
  for (int tile = 0; tile < tiles; tile += step) {
    const int reach = task.pad - tile * size;
    const int count = std::min(task.taps, task.signal + reach) -
                      std::max(0, reach - size + 1);
    const double taps = RoundUp(std::max(count, 0), kChunk >> log_team);
    cost += kTileCost + taps * size / kWarpSize +
            kStagedCost * (2 * taps + std::ceil(taps / kChunk) * size);
  }
  return cost * tiles / CeilDiv(tiles, step);
}

// The best first.
std::vector<int> LogTeamsFor(const Task& task) {
  std::vector<int> logs = {5, 4, 3, 2, 1, 0};
  std::ranges::stable_sort(logs, {},
                           [&](int log) { return CostOf(task, log); });
  logs.resize(3);
  return logs;
}

ConvPlan Plan(const ConvRequest& request, Task task) {
  // A few waves, so that unequal tiles even out.
  constexpr int64_t kWarpsPerMultiprocessor = 128;
  const ConvProblem& problem = request.problem;
  const ConvGeometry& g = problem.geometry;
  const PartialSums sums(problem);
  const int64_t tiles = CeilDiv(task.outputs, kRun << task.log_team);
  const int64_t wanted =
      CeilDiv(kWarpsPerMultiprocessor * request.gpu.multiprocessors,
              g.channels * tiles);
  task.parts = static_cast<int>(std::max<int64_t>(
      1, std::min({wanted, g.batch * CeilDiv(task.taps, kChunk),
                   sums.MostRows(request.policy)})));
  task.tiles = Divisor(tiles);
  task.warps = static_cast<int>(g.channels * tiles *
                                (problem.wgrad ? task.parts : g.batch));
  const bool reduces = problem.wgrad && task.parts > 1;
  const auto kernel = DispatchWordType(problem.type, [&]<typename T>(T) {
    return problem.wgrad ? Correlate<T, true> : Correlate<T, false>;
  });
  const LaunchShape shape = {static_cast<unsigned>(CeilDiv(task.warps, kWarps)),
                             kWarps * kWarpSize};
  return {
      reduces ? sums.Bytes(task.parts) : 0,
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
        Task bound = task;
        bound.tap_values = problem.wgrad ? buffers.y : buffers.w;
        bound.signal_values = problem.dgrad() ? buffers.y : buffers.x;
        bound.epilogue = {problem, buffers};
        bound.partials =
            reinterpret_cast<float*>(reduces ? launch.workspace : nullptr);
        bound.dw = buffers.dw;
        PF_RETURN_IF_ERROR(LaunchEarly(kernel, shape, launch.stream, bound));
        return reduces ? sums.Reduce(task.parts, buffers, launch) : OkStatus();
      }};
}

class DepthwiseLong final : public TiledSolver {
 public:
  DepthwiseLong()
      : TiledSolver("depthwise_long", feature::kEpilogue,
                    /*uses_tensor_cores=*/false) {}

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    constexpr double kInstructionsPerClock = 4;
    const ConvProblem& problem = request.problem;
    const Task task = TaskOf(problem);
    const auto lines =
        static_cast<double>(problem.geometry.batch * problem.geometry.channels);
    return Work{.kernel = StrCat("depthwise_long", PassSuffix(problem)),
                .bytes = LeastBytes(problem),
                .clocks = lines * CostOf(task, LogTeamsFor(task).front()) /
                          kInstructionsPerClock};
  }

 private:
  StatusOr<std::vector<NamedPlan>> ListPlans(
      const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    const ConvGeometry& g = problem.geometry;
    const ConvAxis& axis = g.width();
    PF_RETURN_IF_ERROR(CheckDepthwise(problem));
    if (g.rank() != 1 || axis.kernel <= 8 || axis.stride != 1 ||
        axis.dilation != 1 || g.group_filters() != 1) {
      return Unsupported(
          "it takes one 1D filter for each channel, of over 8 adjacent taps "
          "and at a stride of one");
    }
    if (problem.has_bias_gradient()) return Unsupported("it leaves out db");
    Task task = TaskOf(problem);
    std::vector<NamedPlan> plans;
    for (const int log_team : LogTeamsFor(task)) {
      task.log_team = log_team;
      plans.push_back({StrCat("l", 1 << log_team), Plan(request, task)});
    }
    return plans;
  }
};

}  // namespace
}  // namespace portafilter::planar

namespace portafilter {

const ConvSolver& DepthwiseLongSolver() {
  static const auto* const solver = new planar::DepthwiseLong;
  return *solver;
}

}  // namespace portafilter
