// The filter gradient. For a row of the filter, it is the sums of the diagonals
// of target^T source. The products add up in registers over all of a block's
// tiles. The target is taken twice, a row apart, which yields two rows at once.
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/depthwise_planar/band_staging.h"
#include "operators/conv/solvers/kernels/depthwise_planar/planar.h"

namespace portafilter::planar {
namespace {

struct Unit {
  int layer, row, chunk;
};

__device__ __forceinline__ Unit LocateUnit(const BandFilterPass& pass,
                                           int unit) {
  const auto pair = pass.row_pairs.Divide(unit);
  const auto chunk = pass.band_chunks.Divide(pair.quotient);
  return {chunk.quotient, 2 * pair.remainder, chunk.remainder};
}

// A tile in shared memory.
template <typename T>
struct Staged {
  // A line's start, or zeros past the last. `up` takes the row above.
  __device__ __forceinline__ const T* Target(int line, int up,
                                             int column) const {
    // A layer has one row more than it has lines.
    const int row = line + pass.tiling.lines_per_layer.Quotient(line) + 1 - up;
    const int offset = row * pass.target_box.pitch + column;
    return zeros + (line < pass.tiling.lines ? target + offset : 0);
  }

  __device__ __forceinline__ const T* Source(int line, int column) const {
    line = std::min(line, pass.tiling.lines - 1);
    const Box& box = pass.source_box;
    const int halo = box.size.row - pass.tiling.size.row;
    const int row = line + pass.tiling.lines_per_layer.Quotient(line) * halo;
    return zeros + (kTaskColumns + row * box.pitch + column);
  }

  const BandFilterPass& pass;
  T* zeros;    // kTaskColumns of them, and then the source.
  int target;  // Its offset from there.
};

// A task's operands. The sum runs over lines, so both are transposed: by
// ldmatrix for 16-bit types, and by the addresses for float.
template <typename T>
class Operands {
 public:
  static constexpr int kLines = 32 / sizeof(T);

  __device__ __forceinline__ Operands(const Staged<T>& staged, int line,
                                      int column, int lane) {
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int own = line + i / 2 * 4 + lane % 4;
        const T* row = staged.Target(own, i % 2, column) + lane / 4;
        source_[i / 2] = staged.Source(own, column) + lane / 4;
#pragma unroll
        for (int n = 0; n < kTaskSteps; ++n) {
          target_[n][i] = __float_as_uint(row[n * kStep]);
        }
      }
    } else {
      const T* row =
          staged.Target(line + lane / 16 * 8 + lane % 8, lane / 8 % 2, column);
      source_[0] = staged.Source(line + lane % 16, column) + lane / 16 * kStep;
#pragma unroll
      for (int n = 0; n < kTaskSteps; ++n) {
        LoadMatrices<true>(target_[n], row + n * kStep);
      }
    }
  }

  template <int kSteps>
  __device__ __forceinline__ void Multiply(int offset,
                                           float (&sums)[kSteps][4]) const {
    constexpr int kWords = 2 * (kTaskSteps + kSteps - 1);
    uint32_t source[kWords];
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        source[i] = __float_as_uint(source_[i % 2][offset + i / 2 * kStep]);
      }
    } else {
      LoadRowOfMatrices<true>(source, source_[0] + offset);
    }
#pragma unroll
    for (int n = 0; n < kTaskSteps; ++n) {
#pragma unroll
      for (int s = 0; s < kSteps; ++s) {
        Mma<T, 2>(sums[s], target_[n],
                  {source[2 * (n + s)], source[2 * (n + s) + 1]});
      }
    }
  }

  // Comes after SumTarget, since db is not a product.
  __device__ __forceinline__ void RoundTarget() {
#pragma unroll
    for (auto& words : target_) RoundOperands<T>(words);
  }

  // The warp's results add up to the sum of the target.
  __device__ __forceinline__ float SumTarget() const {
    float sums[4] = {};
#pragma unroll
    for (int n = 0; n < kTaskSteps; ++n) {
      if constexpr (sizeof(T) == 4) {
        sums[0] +=
            __uint_as_float(target_[n][0]) + __uint_as_float(target_[n][2]);
      } else {
        // The four lanes of a row get the same sum.
        const uint32_t quarters = PackPair<T>(0.25F, 0.25F);
        Mma<T, 2>(sums, target_[n], {quarters, quarters});
      }
    }
    return sums[0];
  }

 private:
  uint32_t target_[kTaskSteps][4];
  const T* source_[2] = {};
};

// Stores the sums of the diagonals of a unit's two products.
template <int kSteps>
__device__ __forceinline__ void StoreDiagonals(const BandFilterPass& pass,
                                               const Unit& unit,
                                               const float* products, int lane,
                                               float* dw) {
  constexpr int kPitch = kStep * kSteps;
  constexpr int kDiagonals = kPitch - kStep + 1;
#pragma unroll 1
  for (int i = lane; i < 2 * kDiagonals; i += kWarpSize) {
    const int row = i / kDiagonals;
    const int offset = i % kDiagonals;
    const int tap =
        pass.band.Tap(unit.layer, unit.row + row, unit.chunk, offset);
    if (tap < 0) continue;
    float sum = 0;
#pragma unroll
    for (int j = 0; j < kStep; ++j) {
      sum += products[(row * kStep + j) * kPitch + j + offset];
    }
    dw[tap] = sum;
  }
}

template <typename T>
__device__ __forceinline__ void StageTile(const Staged<T>& staged,
                                          const Tiling::Place& place,
                                          int filter, const T* source,
                                          const T* target) {
  const BandFilterPass& pass = staged.pass;
  const Band& band = pass.band;
#pragma unroll 1
  for (int side = 0; side < 2; ++side) {
    const Volumes& from = side == 0 ? band.source : band.target;
    const Point pad = side == 0 ? band.pad : Point{0, 1, 0};
    Stage(from,
          (side == 0 ? source : target) + place.volume * from.volume_stride +
              from.channel_of_filter.Quotient(filter) * from.channel_stride,
          {place.origin.layer - pad.layer, place.origin.row - pad.row,
           place.origin.column - pad.column},
          band.fold, side == 0 ? pass.source_box : pass.target_box,
          staged.zeros + (side == 0 ? kTaskColumns : staged.target));
  }
  CommitCopies();
}

template <typename T, int kSteps>
__global__ void __launch_bounds__(kMostBandThreads, 2)
    BandFilter(const __grid_constant__ BandFilterPass pass, const T* source,
               const T* target, float* partials) {
  FollowEarlierKernel();
  constexpr int kUnits = BandFilterPass::MostUnits(kSteps, sizeof(T));
  const Band& band = pass.band;
  const int lane = threadIdx.x % kWarpSize;
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  T* shared = reinterpret_cast<T*>(DynamicSharedMemory());
  const Staged<T> staged = {pass, shared,
                            kTaskColumns + pass.source_box.elements()};
  if (threadIdx.x < kTaskColumns) staged.zeros[threadIdx.x] = T{};

  const auto [filter, part] = pass.parts.Divide(blockIdx.x);
  const auto [share, group] = pass.groups_per_block.Divide(warp);
  const int first_unit = (blockIdx.y * pass.groups_per_block.value() + group) *
                         pass.units_per_group;
  const int units = std::min(pass.units_per_group, pass.units - first_unit);
  const bool sums_target = pass.sums && first_unit == 0;
  int offsets[kUnits];
#pragma unroll
  for (int u = 0; u < kUnits; ++u) {
    const Unit unit = LocateUnit(pass, first_unit + u);
    offsets[u] =
        unit.layer * band.layer_dilation * pass.source_box.layer_pitch +
        unit.row * pass.source_box.pitch + unit.chunk * kChunkTaps;
  }

  float sums[kUnits][kSteps][4] = {};
  float total = 0;
#pragma unroll 1
  for (int tile = part; tile < pass.tiling.count; tile += pass.parts.value()) {
    const Tiling::Place place = pass.tiling.Locate(tile);
    StageTile(staged, place, filter, source, target);
    WaitForCopies<0>();
    __syncthreads();
    RoundTile<T>(shared + kTaskColumns, pass.source_box.elements() * sizeof(T));
#pragma unroll 1
    for (int task = share; task < pass.tiling.tasks; task += pass.shares) {
      const auto [run, across] = pass.tiling.tasks_across.Divide(task);
      const int column = across * kTaskColumns;
      if (place.origin.column + column >= band.extent.column) continue;
      Operands<T> operands(staged, run * Operands<T>::kLines, column, lane);
      if (sums_target) total += operands.SumTarget();
      operands.RoundTarget();
#pragma unroll
      for (int u = 0; u < kUnits; ++u) {
        if (u < units) operands.Multiply(offsets[u], sums[u]);
      }
    }
    __syncthreads();
  }

  partials += (part * pass.shares + share) * pass.partials_stride;
  float* products =
      reinterpret_cast<float*>(shared) + warp * 16 * kStep * kSteps;
#pragma unroll
  for (int u = 0; u < kUnits; ++u) {
    if (u >= units) break;
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const float* d = sums[u][i / 2] + i % 2 * 2;
      *reinterpret_cast<float2*>(products +
                                 (i % 2 * 8 + lane / 4) * kStep * kSteps +
                                 i / 2 * kStep + lane % 4 * 2) = {d[0], d[1]};
    }
    __syncwarp();
    StoreDiagonals<kSteps>(pass, LocateUnit(pass, first_unit + u), products,
                           lane, partials + filter * band.taps);
    __syncwarp();
  }
  if (!sums_target) return;
  total = SumOverWarp(total);
  const auto [channel, sibling] = band.target.channel_of_filter.Divide(filter);
  if (lane == 0 && sibling == 0) partials[pass.weights + channel] = total;
}

}  // namespace

Status LaunchBandFilterPass(const BandFilterPass& pass,
                            const LaunchShape& shape, DataType type,
                            const void* source, const void* target,
                            float* partials, Stream stream) {
  return DispatchWordType(type, [&]<typename T>(T) {
    return DispatchSteps(pass.band, [&](auto steps) {
      return LaunchEarly(BandFilter<T, decltype(steps)::value>, shape, stream,
                         pass, static_cast<const T*>(source),
                         static_cast<const T*>(target), partials);
    });
  });
}

}  // namespace portafilter::planar
