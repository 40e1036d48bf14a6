// What the line and strip solvers share. A block streams a part of one channel
// through registers. A thread loads a window of the source, and multiplies it
// by the filter for the data pass, and by the target's own values for dW; db is
// the sum of the source. So the backward pass reads every tensor once.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_STREAMING_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_STREAMING_H_

#include <cuda_runtime.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/kernels/depthwise_planar/partial_sums.h"
#include "operators/conv/solvers/kernels/depthwise_planar/planar.h"

namespace portafilter::planar {

inline constexpr int kStreamThreads = 256;
inline constexpr int kStreamWarps = kStreamThreads / kWarpSize;

inline Side SourceOf(const ConvProblem& problem) {
  if (problem.has_data_pass()) return Opposite(problem.writes);
  return problem.has_bias_gradient() ? problem.sums : Side::kY;
}

// Those that the problem does not use are null.
template <typename T>
struct Streams {
  const T* source;
  const T* target;
  const T* w;
  Epilogue epilogue;
  T* dw;
  T* db;
  float* partials;  // If there are several parts.
  int64_t partials_stride;
  Blend blend;
  int channels, taps;
  Divisor parts;
  int items, items_per_part;  // Of a channel. An item is a thread's turn.
};

// Adds up the threads' N sums for dW, and the one after them for db. Threads
// have `phases` kinds of rows by their warp, and of columns by their lane;
// tap_of(row phase, column phase, i) is the tap of sum i, or -1.
template <typename T, int kSums, typename TapOf>
__device__ __forceinline__ void StoreGradients(const Streams<T>& io,
                                               float (&sums)[kSums], int phases,
                                               const TapOf& tap_of) {
  constexpr int kMostPhases = kStreamWarps;
  __shared__ float shared[kStreamWarps][kMostPhases][kSums];
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll 1
  for (int distance = kWarpSize / 2; distance >= phases; distance /= 2) {
#pragma unroll
    for (float& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
  if (lane < phases) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
      shared[threadIdx.x / kWarpSize][lane][i] = sums[i];
    }
  }
  __syncthreads();
  const auto [channel, part] = io.parts.Divide(blockIdx.x);
#pragma unroll 1
  for (int j = threadIdx.x; j < phases * phases * kSums; j += kStreamThreads) {
    const int i = j % kSums;
    const int row = j / kSums / phases;
    const int column = j / kSums % phases;
    const bool is_bias = i == kSums - 1;
    const int tap = is_bias ? 0 : tap_of(row, column, i);
    if (tap < 0 || (is_bias && (j >= kSums || io.db == nullptr))) continue;
    float sum = 0;
#pragma unroll 1
    for (int warp = row; warp < kStreamWarps; warp += phases) {
      sum += shared[warp][column][i];
    }
    const int index = is_bias ? channel : channel * io.taps + tap;
    if (io.partials == nullptr) {
      io.blend.Store(sum, (is_bias ? io.db : io.dw) + index);
    } else {
      io.partials[part * io.partials_stride +
                  (is_bias ? io.channels * io.taps : 0) + index] = sum;
    }
  }
}

// A block does `items_per_turn` items at a time, up to about `turns` times.
template <typename T, typename Shape>
ConvPlan PlanStreaming(const ConvRequest& request,
                       void (*kernel)(Shape, Streams<T>), const Shape& shape,
                       int64_t items, int items_per_turn, int turns) {
  constexpr int kLeastBlocksPerMultiprocessor = 8;
  const ConvProblem& problem = request.problem;
  const int64_t channels = problem.geometry.channels;
  const PartialSums sums(problem);
  const int64_t all_turns = CeilDiv(items, items_per_turn);
  int64_t parts = std::max(all_turns / turns,
                           CeilDiv(int64_t{kLeastBlocksPerMultiprocessor} *
                                       request.gpu.multiprocessors,
                                   channels));
  if (problem.wgrad) parts = std::min(parts, sums.MostRows(request.policy));
  const int64_t per_part =
      CeilDiv(all_turns, std::max<int64_t>(parts, 1)) * items_per_turn;
  parts = CeilDiv(items, per_part);
  const bool reduces = problem.wgrad && parts > 1;
  return {
      reduces ? sums.Bytes(parts) : 0,
      [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
        const Side source = SourceOf(problem);
        const auto input = [](bool used, const void* values) {
          return static_cast<const T*>(used ? values : nullptr);
        };
        const auto output = [](bool used, void* values) {
          return static_cast<T*>(used ? values : nullptr);
        };
        const Streams<T> io = {
            input(true, buffers.side(source)),
            input(problem.wgrad, buffers.side(Opposite(source))),
            input(problem.has_data_pass(), buffers.w),
            {problem, buffers},
            output(problem.wgrad, buffers.dw),
            output(problem.has_bias_gradient(), buffers.db),
            reinterpret_cast<float*>(reduces ? launch.workspace : nullptr),
            sums.stride(),
            Blend(problem),
            static_cast<int>(channels),
            static_cast<int>(problem.geometry.taps()),
            Divisor(parts),
            static_cast<int>(items),
            static_cast<int>(per_part)};
        PF_RETURN_IF_ERROR(LaunchEarly(
            kernel, {static_cast<unsigned>(channels * parts), kStreamThreads},
            launch.stream, shape, io));
        return reduces ? sums.Reduce(parts, buffers, launch) : OkStatus();
      }};
}

// A configuration is the number of turns.
class StreamingSolver : public ConvSolver {
 public:
  explicit StreamingSolver(std::string_view name)
      : ConvSolver(name, Role::kKernel, feature::kEpilogue) {}

  Status CheckClass(const ConvRequest& request) const final {
    const ConvProblem& problem = request.problem;
    PF_RETURN_IF_ERROR(CheckDepthwise(problem));
    if (problem.geometry.group_filters() != 1) {
      return Unsupported("a channel has several filters");
    }
    if (problem.pass_count() > 1 &&
        (!problem.wgrad || problem.has_epilogue() ||
         problem.sums == Opposite(SourceOf(problem)))) {
      return Unsupported("those passes do not go together");
    }
    return Plan(request, 1).status();
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const final {
    std::vector<Candidate> candidates;
    for (const int turns : TurnsFor(request.problem)) {
      candidates.push_back({NameOf(turns)});
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const final {
    const ConvProblem& problem = request.problem;
    return Work{.kernel = StrCat("depthwise_streaming", PassSuffix(problem)),
                .bytes = LeastBytes(problem),
                .clocks = ScalarClocks(problem)};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request, const std::string& name,
                           InnerPlanner& /*inner*/) const final {
    for (const int turns : TurnsFor(request.problem)) {
      if (NameOf(turns) == name) return Plan(request, turns);
    }
    return Unsupported("there is no configuration '", name, "'");
  }

 protected:
  // Unsupported if the problem is outside the solver's class.
  virtual StatusOr<ConvPlan> Plan(const ConvRequest& request,
                                  int turns) const = 0;

  // Padding can make the items outnumber a tensor's values.
  static Status CheckItems(const ConvProblem& problem, int64_t items) {
    return items <= (int64_t{1} << 30) / problem.geometry.channels
               ? OkStatus()
               : Unsupported("there are over 2^30 windows");
  }

 private:
  static std::string NameOf(int turns) { return StrCat("t", turns); }
  static std::vector<int> TurnsFor(const ConvProblem& problem) {
    if (problem.wgrad) return {8, 4, 16, 32};
    return {4, 2, 8, 1, 16};
  }
};

}  // namespace portafilter::planar

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_DEPTHWISE_PLANAR_STREAMING_H_
