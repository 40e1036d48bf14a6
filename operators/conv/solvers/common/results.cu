#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/results.h"

namespace portafilter {
namespace {

constexpr int kMaxPartLanes = 32;
constexpr int kLeastThreads = 256;
constexpr int kMostThreads = kMaxPartLanes * kWarpSize;

template <typename V, int kCount>
struct alignas(kCount * sizeof(V)) Sums {
  __device__ __forceinline__ void operator+=(const Sums& other) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] += other.values[i];
  }

  V values[kCount];
};

// x runs over values, kCount at a time, and y shares out their parts.
template <typename T, int kCount>
__global__ void __launch_bounds__(kMostThreads)
    ReducePartialsKernel(const Accumulator<T>* partials, int64_t parts,
                         int64_t part_stride, int64_t count, Blend blend,
                         T* gradient) {
  using Run = Sums<Accumulator<T>, kCount>;
  __shared__ Run sums[kMostThreads];
  const int64_t index =
      (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kCount;
  Run sum = {};
  if (index < count) {
#pragma unroll 4
    for (int64_t part = threadIdx.y; part < parts; part += blockDim.y) {
      const Run term =
          *reinterpret_cast<const Run*>(partials + part * part_stride + index);
      sum += term;
    }
  }
  sums[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || index >= count) return;
  for (unsigned lane = 1; lane < blockDim.y; ++lane) {
    sum += sums[lane * blockDim.x + threadIdx.x];
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    blend.Store(sum.values[i], gradient + index + i);
  }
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
  const auto lanes = static_cast<unsigned>(
      std::clamp<int64_t>(CeilDiv(parts, 4), 1, kMaxPartLanes));
  const unsigned width = RoundUp(kLeastThreads / lanes, kWarpSize);
  return DispatchFloat(problem.type, [&]<typename T>(T) {
    constexpr int kVector = kMaxAlignment / sizeof(Accumulator<T>);
    // Fewer values would leave multiprocessors idle.
    constexpr int64_t kLeastForVectors = 1 << 15;
    const bool in_vectors =
        count >= kLeastForVectors && (count | part_stride) % kVector == 0 &&
        reinterpret_cast<uintptr_t>(partials) % kMaxAlignment == 0;
    const int64_t threads = in_vectors ? count / kVector : count;
    return Launch(
        in_vectors ? ReducePartialsKernel<T, kVector>
                   : ReducePartialsKernel<T, 1>,
        {static_cast<unsigned>(CeilDiv(threads, width)), {width, lanes}},
        stream, static_cast<const Accumulator<T>*>(partials), parts,
        part_stride, count, Blend(problem), static_cast<T*>(gradient));
  });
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
