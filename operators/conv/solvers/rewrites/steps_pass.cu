#include <algorithm>

#include "core/cuda/divisor.h"
#include "core/cuda/launch.h"
#include "operators/conv/features.h"
#include "operators/conv/solvers/common/statistics.h"
#include "operators/conv/solvers/common/vector_steps.h"
#include "operators/conv/solvers/rewrites/steps_pass.h"

namespace portafilter {
namespace {

constexpr int kThreads = 256;
constexpr int kRowsAtOnce = 4;

// A block takes a slab of one sample: some positions by some channels.
struct Slabs {
  Slabs(const ConvProblem& problem, const Layout& layout, bool sums)
      : positions(static_cast<int>(layout.positions)),
        vectors(static_cast<int>(layout.channels / kStepChannels)) {
    constexpr int kMostAcross = 32;
    constexpr int kMostRounds = 32;
    constexpr int64_t kEnoughBlocks = 512;
    columns = Divisor(CeilDiv(vectors, kMostAcross));
    across = Divisor(CeilDiv(vectors, columns.value()));
    down = kThreads / across.value();
    const int needed = CeilDiv(positions, down * kRowsAtOnce);
    const int64_t others = problem.geometry.batch * columns.value();
    // Longer slabs leave fewer partial sums.
    rounds = static_cast<int>(std::clamp<int64_t>(
        others * needed / kEnoughBlocks, 1, sums ? kMostRounds : 1));
    rows = Divisor(CeilDiv(needed, rounds));
    count = static_cast<unsigned>(others * rows.value());
  }

  int positions, vectors;  // Of a sample.
  Divisor columns, rows;   // Of slabs in a sample.
  Divisor across;          // A slab's vectors.
  int down, rounds;
  unsigned count;
};

struct Pass {
  Slabs slabs;
  VectorSteps steps;
  const void* from;
  void* to;  // Null if it only sums.
  int first_channel, to_channels;
  int first_position, to_positions;
  float* sums;
};

// Of the block's threads, for one row of PartialStatistics.
__device__ __forceinline__ void StoreSums(
    const Slabs& slabs, const float (&sums)[2 * kStepChannels],
    int first_vector, float* row) {
  constexpr int kEach = 2 * kStepChannels;
  __shared__ float shared[kThreads][kEach + 1];
#pragma unroll
  for (int i = 0; i < kEach; ++i) shared[threadIdx.x][i] = sums[i];
  __syncthreads();
  const int across = slabs.across.value();
  const int count = kEach * std::min(across, slabs.vectors - first_vector);
  for (int i = threadIdx.x; i < count; i += kThreads) {
    double sum = 0;
    for (int line = 0; line < slabs.down; ++line) {
      sum += shared[line * across + i / kEach][i % kEach];
    }
    row[kEach * first_vector + i] = static_cast<float>(sum);
  }
}

template <typename T, bool kSums>
__global__ void __launch_bounds__(kThreads)
    RunPass(const __grid_constant__ Pass pass) {
  FollowEarlierKernel();
  const Slabs& slabs = pass.slabs;
  // Summing goes backwards. It thus starts on what the convolution left in the
  // L2 cache, and leaves there what the norm starts on.
  const auto [slab_row, slab_column] =
      slabs.columns.Divide(kSums ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const auto [sample, in_sample] = slabs.rows.Divide(slab_row);
  const auto [line, in_line] = slabs.across.Divide(threadIdx.x);
  const int first_vector = slab_column * slabs.across.value();
  const int channel = (first_vector + in_line) * kStepChannels;
  const int channels = slabs.vectors * kStepChannels;
  const int shift =
      pass.first_position + sample * (pass.to_positions - slabs.positions);
  float sums[2 * kStepChannels] = {};
  int next = in_sample * slabs.rounds * kRowsAtOnce * slabs.down + line;
  const int end = line < slabs.down && channel < channels ? slabs.positions : 0;
  for (int round = 0; round < slabs.rounds && next < end; ++round) {
    int positions[kRowsAtOnce];
    float values[kRowsAtOnce][kStepChannels];
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row, next += slabs.down) {
      positions[row] = next < end ? sample * slabs.positions + next : -1;
      ChannelVector<T> vector = {};
      if (positions[row] >= 0) {
        vector = ChannelVector<T>::Load(static_cast<const T*>(pass.from) +
                                        int64_t{positions[row]} * channels +
                                        channel);
      }
      vector.Widen(values[row]);
    }
    const T* const correlated = kSums ? pass.steps.correlated<T>() : nullptr;
    ChannelVector<T> others[kRowsAtOnce];
    if (correlated != nullptr) {
      pass.steps.LoadRows(correlated + channel, positions, others);
    }
    pass.steps.Apply<T, true>(values, sample, pass.first_channel + channel,
                              positions);
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) {
      if (positions[row] < 0) continue;
      const auto rounded = ChannelVector<T>::Round(values[row]);
      if (pass.to != nullptr) {
        rounded.Store(static_cast<T*>(pass.to) + pass.first_channel + channel +
                      int64_t{positions[row] + shift} * pass.to_channels);
      }
      if (correlated == nullptr) others[row] = rounded;
#pragma unroll
      for (int c = 0; kSums && c < kStepChannels; ++c) {
        const float value = rounded[c];
        sums[2 * c] += value;
        sums[2 * c + 1] += value * others[row][c];
      }
    }
  }
  if constexpr (kSums) {
    StoreSums(slabs, sums, first_vector,
              pass.sums + int64_t{slab_row} * 2 * channels);
  }
}

Status Queue(DataType type, const Pass& pass, Stream stream) {
  return DispatchWordType(type, [&]<typename T>(T) {
    return LaunchEarly(
        pass.sums == nullptr ? RunPass<T, false> : RunPass<T, true>,
        {pass.slabs.count, kThreads}, stream, pass);
  });
}

Slabs OutputSlabs(const ConvProblem& problem) {
  return {problem, problem.layout(problem.writes), problem.statistics};
}

}  // namespace

bool SuitsStepsPass(const ConvProblem& problem, Side side) {
  constexpr Features kTaken =
      (feature::kPlain | feature::kFusions) & ~feature::kFloat64;
  constexpr int64_t kMostVectors = int64_t{1} << 30;
  int64_t channels = problem.layout(side).channels;
  if (side != problem.writes && !problem.joins_frames) {
    for (const int64_t joined : problem.joined) channels |= joined;
  }
  return problem.order == Order::kNhwc && problem.alignment == kMaxAlignment &&
         channels % kStepChannels == 0 && !problem.geometry.empty() &&
         problem.size(side) / kStepChannels <= kMostVectors &&
         problem.layout(side).channels <= kMostVectors &&
         CheckFeatures(problem, kTaken).ok();
}

Status PrepareInput(const ConvProblem& problem, const ConvBuffers& buffers,
                    void* whole, Stream stream) {
  const Side side = Opposite(problem.writes);
  for (const InputPart& part : problem.input_parts()) {
    const Pass pass = {
        .slabs = {problem, problem.ViewOf(part.tensor).layout(),
                  /*sums=*/false},
        .steps = VectorSteps::Before(problem, buffers),
        .from = buffers.at(part.tensor),
        .to = whole,
        .first_channel = static_cast<int>(part.first_channel),
        .to_channels = static_cast<int>(problem.layout(side).channels),
        .first_position = static_cast<int>(part.first_position),
        .to_positions = static_cast<int>(problem.layout(side).positions)};
    PF_RETURN_IF_ERROR(Queue(problem.type, pass, stream));
  }
  return OkStatus();
}

size_t WorkspaceToFinishOutput(const ConvProblem& problem) {
  return PartialStatistics(problem, OutputSlabs(problem).rows.value()).bytes();
}

Status FinishOutput(const ConvProblem& problem, const ConvBuffers& buffers,
                    std::byte* workspace, Stream stream) {
  const Slabs slabs = OutputSlabs(problem);
  const PartialStatistics partial(problem, slabs.rows.value());
  const VectorSteps steps = VectorSteps::After(problem, buffers);
  const Pass pass = {.slabs = slabs,
                     .steps = steps,
                     .from = buffers.out,
                     .to = steps.empty() ? nullptr : buffers.out,
                     .to_channels = slabs.vectors * kStepChannels,
                     .to_positions = slabs.positions,
                     .sums = partial.Place(buffers, workspace)};
  PF_RETURN_IF_ERROR(Queue(problem.type, pass, stream));
  return partial.Sum(buffers, workspace, stream);
}

}  // namespace portafilter
