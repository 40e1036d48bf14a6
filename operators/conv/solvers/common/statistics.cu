#include <algorithm>
#include <bit>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/statistics.h"

namespace portafilter {
namespace {

constexpr int kMostThreads = 1024;

// A block is blockDim.x results by the blockDim.y threads that share each.
__global__ void __launch_bounds__(kMostThreads)
    SumRows(const float* parts, int64_t rows, int64_t width, int64_t count,
            float* sums) {
  FollowEarlierKernel();
  __shared__ double shared[kMostThreads];
  const int64_t result = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  double sum = 0;
  if (result < count) {
    const float* column = parts + result / width * (rows - 1) * width + result;
#pragma unroll 8
    for (int64_t row = threadIdx.y; row < rows; row += blockDim.y) {
      sum += column[row * width];
    }
  }
  double* const own = shared + threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    *own = sum;
    __syncthreads();
    if (threadIdx.y < half) sum += own[half * blockDim.x];
    __syncthreads();
  }
  if (threadIdx.y == 0 && result < count)
    sums[result] = static_cast<float>(sum);
}

}  // namespace

Status PartialStatistics::Sum(const ConvBuffers& buffers, std::byte* workspace,
                              Stream stream) const {
  constexpr int64_t kRowsOfThread = 8;
  constexpr int64_t kLeastResults = 8;  // A sector of memory.
  constexpr unsigned kUsualThreads = 256;
  if (bytes() == 0) return OkStatus();
  const auto team = std::bit_floor(static_cast<unsigned>(std::clamp<int64_t>(
      rows_ / kRowsOfThread, 1, kMostThreads / kLeastResults)));
  const auto results = std::max<unsigned>(kUsualThreads / team, kLeastResults);
  const int64_t count = samples_ * width_;
  return LaunchEarly(
      SumRows,
      {static_cast<unsigned>(CeilDiv(count, results)), {results, team}}, stream,
      reinterpret_cast<const float*>(workspace), rows_, width_, count,
      static_cast<float*>(buffers.statistics));
}

}  // namespace portafilter
