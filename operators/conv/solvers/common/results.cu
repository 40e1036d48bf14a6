#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/results.h"

namespace portafilter {
namespace {

constexpr int kMaxPartLanes = 32;

// x runs over values, and y shares out their parts.
template <typename T>
__global__ void ReducePartialsKernel(const Accumulator<T>* partials,
                                     int64_t parts, int64_t part_stride,
                                     int64_t count, Blend blend, T* gradient) {
  __shared__ Accumulator<T> sums[kMaxPartLanes][kWarpSize];
  const int64_t index = int64_t{blockIdx.x} * kWarpSize + threadIdx.x;
  Accumulator<T> sum = 0;
  if (index < count) {
#pragma unroll 4
    for (int64_t part = threadIdx.y; part < parts; part += blockDim.y) {
      sum += partials[part * part_stride + index];
    }
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || index >= count) return;
  for (unsigned lane = 1; lane < blockDim.y; ++lane) {
    sum += sums[lane][threadIdx.x];
  }
  blend.Store(sum, gradient + index);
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
  return DispatchFloat(problem.type, [&]<typename T>(T) {
    return Launch(
        ReducePartialsKernel<T>,
        {static_cast<unsigned>(CeilDiv(count, kWarpSize)), {kWarpSize, lanes}},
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
