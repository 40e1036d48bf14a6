// Brings the lines of Y to a stage of a FilterTask, and sums them for db.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_LINES_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_LINES_H_

#include "operators/conv/solvers/common/indexing.h"
#include "operators/conv/solvers/kernels/warpgroup/filter_task.h"

namespace portafilter::warpgroup {

// Each loading warp sees to its share of the columns.
template <typename S>
inline constexpr int kLinesPerWarp = S::kColumns / kLoadingWarps;

// A loader's pieces of kBytes: one of every kStep-th line of its warp.
template <typename T, typename S, int kBytes>
struct LinePieces {
  static constexpr int kLanes = kLineBytes / kBytes;
  static constexpr int kStep = kWarpSize / kLanes;

  static __device__ __forceinline__ int Byte() {
    return threadIdx.x % kLanes * kBytes;
  }
  static __device__ __forceinline__ int FirstLine() {
    return threadIdx.x / kWarpSize * kLinesPerWarp<S> +
           threadIdx.x % kWarpSize / kLanes;
  }
  // Where the piece of the `i`-th line after the first lies in the stage.
  static __device__ __forceinline__ int Offset(int i, int first = FirstLine()) {
    return (first + i) * kLineBytes + (Byte() ^ ((first + i) % 8 * 16));
  }

  // In the lines that start at that output of the tile.
  __device__ __forceinline__ LinePieces(const FilterTask& task,
                                        const FilterJob<S>& job,
                                        const Sweep::Tile& tile, int output) {
    output += tile.first + Byte() / sizeof(T);
    inside = output < tile.end;
    lines = task.y.group_channels - job.first_column - FirstLine();
    from = Settled(task.y.Find<T>(
        job.group * task.y.group_channels + job.first_column + FirstLine(),
        inside ? output : 0));
  }

  bool inside;
  int lines;  // Those past the group's last give sums that nothing reads.
  const T* from;
};

// For the 16-bit types. It only starts the copies.
template <typename T, typename S, int kBytes>
__device__ __forceinline__ void CopyLines(const FilterTask& task,
                                          const FilterJob<S>& job,
                                          const Sweep::Tile& tile,
                                          std::byte* to) {
  using Pieces = LinePieces<T, S, kBytes>;
#pragma unroll 1
  for (int output = 0; output < task.sweep.tile_outputs;
       output += kLineBytes / sizeof(T), to += S::kColumns * kLineBytes) {
    const Pieces pieces(task, job, tile, output);
#pragma unroll
    for (int i = 0; i < kLinesPerWarp<S>; i += Pieces::kStep) {
      if (i >= pieces.lines) continue;
      CopyAsync<kBytes>(to + Pieces::Offset(i),
                        pieces.from + i * task.y.plane.value(), pieces.inside);
    }
  }
}

// The products read Y straight from the stage, and truncate floats to TF32. So
// the stage holds them half a step further from zero, which makes that a
// rounding. db takes the half step off again.
inline constexpr int kHalfTf32Step = 1 << 12;

__device__ __forceinline__ uint32_t AddToMagnitude(float value, int bits) {
  return __float_as_uint(value) + (fabsf(value) < INFINITY ? bits : 0);
}

// A loader's pieces of floats, on their way through its registers.
template <typename S, int kBytes>
class FetchedLines {
 public:
  __device__ __forceinline__ void Fetch(const FilterTask& task,
                                        const FilterJob<S>& job,
                                        const Sweep::Tile& tile, int output) {
    const Pieces pieces(task, job, tile, output);
    const int lines = pieces.inside ? pieces.lines : 0;
    const float* from = pieces.from;
#pragma unroll
    for (int i = 0; i < kLinesPerWarp<S>; i += Pieces::kStep) {
      Bits& bits = bits_[i / Pieces::kStep];
      bits = {};
      if (i < lines) bits = __ldg(reinterpret_cast<const Bits*>(from));
      from = Settled(from + Pieces::kStep * task.y.plane.value());
    }
  }

  __device__ __forceinline__ void Store(std::byte* to) const {
    // Or the offsets would be worked out once, and take more registers than a
    // loader has.
    uint32_t first = Pieces::FirstLine();
    Pin(first);
#pragma unroll
    for (int i = 0; i < kLinesPerWarp<S>; i += Pieces::kStep) {
      Words words;
      memcpy(static_cast<void*>(&words), &bits_[i / Pieces::kStep], kBytes);
#pragma unroll
      for (uint32_t& word : words.values) {
        word = AddToMagnitude(__uint_as_float(word), kHalfTf32Step);
      }
      words.Store(reinterpret_cast<uint32_t*>(to + Pieces::Offset(i, first)));
    }
  }

 private:
  using Pieces = LinePieces<float, S, kBytes>;
  using Words = Packed<uint32_t, kBytes / 4>;
  using Bits = typename Words::Bits;

  Bits bits_[kLinesPerWarp<S> / Pieces::kStep];
};

// For floats. `meanwhile` runs while the first lines are on their way, and
// waits until the stage may be written.
template <typename S, int kBytes, typename Meanwhile>
__device__ __forceinline__ void RoundLines(const FilterTask& task,
                                           const FilterJob<S>& job,
                                           const Sweep::Tile& tile,
                                           std::byte* to,
                                           const Meanwhile& meanwhile) {
  constexpr int kOutputs = kLineBytes / sizeof(float);
  constexpr int kBlockBytes = S::kColumns * kLineBytes;
  FetchedLines<S, kBytes> even;
  FetchedLines<S, kBytes> odd;
  even.Fetch(task, job, tile, 0);
  odd.Fetch(task, job, tile, kOutputs);
  meanwhile();
#pragma unroll 1
  for (int next = 2 * kOutputs; next < task.sweep.tile_outputs;
       next += 2 * kOutputs, to += 2 * kBlockBytes) {
    even.Store(to);
    even.Fetch(task, job, tile, next);
    odd.Store(to + kBlockBytes);
    odd.Fetch(task, job, tile, next + kOutputs);
  }
  even.Store(to);
  if (task.sweep.tile_outputs > kOutputs) odd.Store(to + kBlockBytes);
}

// A loader adds up lines just before its warp writes over them. The blocks that
// load the same tiles of Y take turns.
template <typename T, typename S>
class LineSums {
 public:
  __device__ __forceinline__ LineSums(const FilterTask& task,
                                      const FilterJob<S>& job)
      : task_(task), job_(job), due_(job.first_tile + job.row_tile) {}

  // For the stage that is about to take tile `index`.
  __device__ __forceinline__ void AddSpent(int index, const std::byte* stage) {
    if (task_.bias_partials == nullptr || index - task_.ring.stages != due_)
      return;
    due_ += task_.row_tiles.value();
#pragma unroll 1
    for (int output = 0; output < task_.sweep.tile_outputs;
         output += kLineBytes / sizeof(T), stage += S::kColumns * kLineBytes) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const auto values = Packed<T, kPerVector<T>>::Load(
            reinterpret_cast<const T*>(stage + Line(i) * kLineBytes +
                                       threadIdx.x % kPieces * kVectorBytes));
        float sum = Original(values[0]);
#pragma unroll
        for (int v = 1; v < kPerVector<T>; ++v) sum += Original(values[v]);
        sums_[i] += sum;
      }
    }
    __syncwarp();
  }

  __device__ __forceinline__ void Finish(Ring& ring) {
    if (task_.bias_partials == nullptr) return;
    for (int i = 0; i < task_.ring.stages; ++i, ring.Advance()) {
      ring.WaitUntilEmpty();
      AddSpent(job_.end_tile + i, SharedPointer(ring.stage()));
    }
    float* const to = task_.bias_partials +
                      (job_.part * task_.row_tiles.value() + job_.row_tile) *
                          int64_t{task_.y.channels} +
                      job_.group * task_.y.group_channels + job_.first_column;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll
      for (int distance = kPieces / 2; distance > 0; distance /= 2) {
        sums_[i] += __shfl_xor_sync(kAllLanes, sums_[i], distance);
      }
      if (threadIdx.x % kPieces == 0 &&
          job_.first_column + Line(i) < task_.y.group_channels) {
        to[Line(i)] = sums_[i];
      }
    }
  }

 private:
  static constexpr int kPieces = kLineBytes / kVectorBytes;
  static constexpr int kLinesAtOnce = kWarpSize / kPieces;
  static constexpr int kOwn = kLinesPerWarp<S> / kLinesAtOnce;

  static __device__ __forceinline__ float Original(T stored) {
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(AddToMagnitude(stored, -kHalfTf32Step));
    } else {
      return stored;
    }
  }

  static __device__ __forceinline__ int Line(int i) {
    return threadIdx.x / kWarpSize * kLinesPerWarp<S> + i * kLinesAtOnce +
           threadIdx.x % kWarpSize / kPieces;
  }

  const FilterTask& task_;
  const FilterJob<S>& job_;
  int due_;
  float sums_[kOwn] = {};
};

}  // namespace portafilter::warpgroup

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_WARPGROUP_FILTER_LINES_H_
