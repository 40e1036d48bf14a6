// The loops of job.h as CUDA kernels. For .cu files.
#ifndef PORTAFILTER_OPERATORS_COMMON_CUDA_BACKEND_H_
#define PORTAFILTER_OPERATORS_COMMON_CUDA_BACKEND_H_

#include <algorithm>
#include <cstdint>

#include "core/cuda/launch.h"
#include "operators/common/job.h"

namespace portafilter {

inline constexpr int kTeamBlockThreads = 256;
inline constexpr int kWarpThreads = 32;

// `size` threads of a block, `spacing` apart; both are powers of two.
struct CudaTeam {
  __device__ int64_t first() const { return first_term; }
  __device__ int step() const { return size; }
  __device__ bool leads() const { return first_term == 0; }

  // A butterfly in a fixed order, so results repeat bit for bit.
  template <typename V, typename Operation>
  __device__ V Combine(V value, Operation operation) const {
    __shared__ V exchange[kTeamBlockThreads];
    for (int bit = spacing; bit < spacing * size; bit *= 2) {
      if (bit < kWarpThreads) {
        value = operation(value, __shfl_xor_sync(~0U, value, bit));
      } else {
        exchange[threadIdx.x] = value;
        __syncthreads();
        value = operation(value, exchange[threadIdx.x ^ bit]);
        __syncthreads();
      }
    }
    return value;
  }

  int64_t first_term;
  int size;
  int spacing;
};

template <typename Body>
__global__ void __launch_bounds__(kTeamBlockThreads)
    ForEachByTeamKernel(TeamWork work, int size, Body body) {
  FollowEarlierKernel();
  // A team without a result must still reach the block's barriers. It visits
  // the last result, but starts beyond every term and so does nothing.
  constexpr int64_t kIdle = int64_t{1} << 62;
  const int teams = kTeamBlockThreads / size;
  const int thread = threadIdx.x;
  const int team = work.terms_adjacent ? thread / size : thread % teams;
  const int member = work.terms_adjacent ? thread % size : thread / teams;
  const int spacing = work.terms_adjacent ? 1 : teams;
  for (int64_t base = int64_t{blockIdx.x} * teams; base < work.results;
       base += int64_t{gridDim.x} * teams) {
    const bool busy = base + team < work.results;
    body(busy ? base + team : work.results - 1,
         CudaTeam{busy ? member : kIdle, size, spacing});
  }
}

struct CudaBackend {
  template <typename Body>
  Status ForEach(int64_t count, const Body& body) const {
    return LaunchForEachIndex(count, stream, body);
  }

  template <typename Body>
  Status ForEachByTeam(const TeamWork& work, const Body& body) const {
    constexpr int64_t kMaxBlocks = 1 << 20;
    const int size = TeamSize(work);
    const auto blocks = static_cast<unsigned>(
        std::min(CeilDiv(work.results, kTeamBlockThreads / size), kMaxBlocks));
    return LaunchEarly(ForEachByTeamKernel<Body>, {blocks, kTeamBlockThreads},
                       stream, work, size, body);
  }

  // Gives each thread a few terms. Where results are adjacent, a warp spans
  // them, so that its reads coalesce.
  static int TeamSize(const TeamWork& work) {
    constexpr int kTermsPerThread = 4;
    const int64_t least_teams =
        work.terms_adjacent
            ? 1
            : std::clamp<int64_t>(work.results, 1, kWarpThreads);
    int size = 1;
    while (size * kTermsPerThread < work.terms &&
           2 * size * least_teams <= kTeamBlockThreads) {
      size *= 2;
    }
    return size;
  }

  Stream stream;
};

template <typename Job>
Status RunOnCuda(const Job& job, Stream stream) {
  return job.Run(CudaBackend{stream});
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_CUDA_BACKEND_H_
