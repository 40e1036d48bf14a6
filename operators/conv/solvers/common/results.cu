#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"

namespace portafilter {
namespace {

constexpr int kMaxPartLanes = 32;
constexpr int kLeastThreads = 256;
constexpr int kMostThreads = kMaxPartLanes * kWarpSize;

struct Gradient {
  Partials partials;
  int64_t count;
  void* to;
};

// x runs over values, kCount at a time, and y shares out their parts.
template <typename T, int kCount>
__device__ __forceinline__ void AddUpParts(const Gradient& gradient,
                                           unsigned block, const Blend& blend,
                                           Accumulator<T>* shared) {
  using Run = Packed<Accumulator<T>, kCount>;
  const Partials& partials = gradient.partials;
  const int64_t index = (int64_t{block} * blockDim.x + threadIdx.x) * kCount;
  Run sum = {};
  const auto add = [&](const Accumulator<T>* from) {
    const Run term = Run::Load(from);
#pragma unroll
    for (int i = 0; i < kCount; ++i) sum[i] += term[i];
  };
  if (index < gradient.count) {
#pragma unroll 4
    for (int64_t part = threadIdx.y; part < partials.parts;
         part += blockDim.y) {
      add(static_cast<const Accumulator<T>*>(partials.values) +
          part * partials.part_stride + index);
    }
  }
  sum.Store(shared + (threadIdx.y * blockDim.x + threadIdx.x) * kCount);
  __syncthreads();
  if (threadIdx.y != 0 || index >= gradient.count) return;
  for (unsigned lane = 1; lane < blockDim.y; ++lane) {
    add(shared + (lane * blockDim.x + threadIdx.x) * kCount);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    blend.Store(sum[i], static_cast<T*>(gradient.to) + index + i);
  }
}

// The small one has the first blocks, since it tends to have the most parts.
template <typename T, int kCount>
__global__ void __launch_bounds__(kMostThreads)
    ReducePartialsKernel(Gradient large, Gradient small, unsigned small_blocks,
                         Blend blend) {
  FollowEarlierKernel();
  __shared__ Packed<Accumulator<T>, kCount> shared[kMostThreads];
  if (blockIdx.x < small_blocks) {
    AddUpParts<T, 1>(small, blockIdx.x, blend, shared->values);
  } else {
    AddUpParts<T, kCount>(large, blockIdx.x - small_blocks, blend,
                          shared->values);
  }
}

Status Reduce(const ConvProblem& problem, const Gradient& large,
              const Gradient& small, Stream stream) {
  const auto lanes = static_cast<unsigned>(
      std::clamp<int64_t>(std::max(CeilDiv(large.partials.parts, 4),
                                   CeilDiv(small.partials.parts, 16)),
                          1, kMaxPartLanes));
  const unsigned width = RoundUp(kLeastThreads / lanes, kWarpSize);
  const auto small_blocks = static_cast<unsigned>(CeilDiv(small.count, width));
  return DispatchFloat(problem.type, [&]<typename T>(T) {
    constexpr int kVector = kPerVector<Accumulator<T>>;
    // Fewer values would leave multiprocessors idle.
    constexpr int64_t kLeastForVectors = 1 << 15;
    const bool in_vectors =
        large.count >= kLeastForVectors &&
        (large.count | large.partials.part_stride) % kVector == 0 &&
        reinterpret_cast<uintptr_t>(large.partials.values) % kMaxAlignment == 0;
    const auto large_blocks = static_cast<unsigned>(
        CeilDiv(in_vectors ? large.count / kVector : large.count, width));
    return LaunchEarly(in_vectors ? ReducePartialsKernel<T, kVector>
                                  : ReducePartialsKernel<T, 1>,
                       {small_blocks + large_blocks, {width, lanes}}, stream,
                       large, small, small_blocks, Blend(problem));
  });
}

template <typename T>
struct NormalizePosition {
  __device__ void operator()(int64_t index) const {
    NormalizeChannels(activation,
                      out + layout.Index(index / layout.positions, 0,
                                         index % layout.positions),
                      layout.channels, layout.channel_stride());
  }

  Activation activation;
  Layout layout;
  T* out;
};

}  // namespace

Status ReducePartials(const ConvProblem& problem, const void* partials,
                      int64_t parts, int64_t part_stride, int64_t count,
                      void* gradient, Stream stream) {
  return Reduce(problem, {{partials, parts, part_stride}, count, gradient}, {},
                stream);
}

Status ReduceGradients(const ConvProblem& problem, const Partials& filter,
                       const Partials& bias, const ConvBuffers& buffers,
                       Stream stream) {
  return Reduce(
      problem, {filter, problem.geometry.w_size(), buffers.dw},
      problem.has_bias_gradient()
          ? Gradient{bias, problem.layout(problem.sums).channels, buffers.db}
          : Gradient{},
      stream);
}

Status NormalizeOutput(const ConvProblem& problem, void* out, Stream stream) {
  if (IsPointwise(problem.activation)) return OkStatus();
  const Layout layout = problem.layout(problem.writes);
  return DispatchFloat(problem.type, [&]<typename T>(T) {
    return LaunchForEachIndex(
        problem.geometry.batch * layout.positions, stream,
        NormalizePosition<T>{problem.activation, layout, static_cast<T*>(out)});
  });
}

}  // namespace portafilter
