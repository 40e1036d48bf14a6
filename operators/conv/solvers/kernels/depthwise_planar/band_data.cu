// The data pass. A row of the filter is a banded matrix, by which 16 rows of
// the source are multiplied. Those are every other row, so that each load
// serves the even rows of the target, and with the band's row above, the odd.
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/kernels/depthwise_planar/band_staging.h"
#include "operators/conv/solvers/kernels/depthwise_planar/band_store.h"
#include "operators/conv/solvers/kernels/depthwise_planar/planar.h"

namespace portafilter::planar {
namespace {

constexpr int kTaskLines = BandDataPass::kTaskLines;

template <typename T>
struct Tensors {
  const T* source;
  const T* w;
  Epilogue epilogue;
};

template <typename T, int kSteps>
struct Product {
  static constexpr int kPerStep = sizeof(T) / 2;  // Registers of the band.
  static constexpr int kTableRow = kStep * (kSteps + 1);
  using Source = uint32_t[2 * kPerStep * (kTaskSteps + kSteps - 1)];
  struct Weights {
    uint32_t words[kPerStep * kSteps];
  };

  // Word i of a row starts at column i - 7 of the chunk, so a lane needs only
  // its own offset. The table holds zeros beforehand.
  static __device__ __forceinline__ void FillTable(const BandDataPass& pass,
                                                   const T* w,
                                                   uint32_t* table) {
    const Band& band = pass.band;
#pragma unroll 4
    for (int i = threadIdx.x; i < pass.terms * band.taps; i += blockDim.x) {
      const T weight = w[i];
      const auto [term, tap] = pass.taps.Divide(i);
      const auto x =
          pass.kernel_columns.Divide(band.flipped ? band.taps - 1 - tap : tap);
      const auto y = pass.kernel_rows.Divide(x.quotient);
      const int column =
          x.remainder * band.column_dilation.value() + band.shift;
      // A folded band has a row for each chunk, and no other rows.
      const int chunks = band.fold != 0 ? band.rows : band.chunks;
      const int rows = band.fold != 0 ? 1 : band.rows;
      const int chunk = std::min(column / kChunkTaps, chunks - 1);
      const int row =
          ((term * band.kernel.layer + y.quotient) * chunks + chunk) * rows +
          y.remainder * band.row_dilation.value();
      uint32_t* word =
          table + row * kTableRow + column - chunk * kChunkTaps + kStep - 1;
      if constexpr (sizeof(T) == 4) {
        *word = RoundToTf32(weight);
      } else {
        reinterpret_cast<T*>(word)[0] = weight;
        reinterpret_cast<T*>(word)[-1] = weight;
      }
    }
  }

  static __device__ __forceinline__ int LaneOffset(int lane) {
    return kStep - 1 + lane % 4 * (2 / kPerStep) - lane / 4;
  }

  static __device__ __forceinline__ Weights Load(const uint32_t* row) {
    Weights weights;
#pragma unroll
    for (int i = 0; i < kPerStep * kSteps; ++i) {
      weights.words[i] = row[i * (kStep / kPerStep)];
    }
    return weights;
  }

  static __device__ __forceinline__ void Add(Sums& sums, const Source& source,
                                             const Weights& weights) {
    constexpr int kWords = kPerStep * kSteps;
#pragma unroll
    for (int pair = 0; pair < kWords / 2; ++pair) {
#pragma unroll
      for (int n = 0; n < kTaskSteps; ++n) {
        // An odd word is left at the end that keeps the registers aligned.
        const int i = 2 * pair + (kWords % 2) * (n % 2);
        const uint32_t* a = source + 2 * (kPerStep * n + i);
        Mma<T, 2>(sums[n], {a[0], a[1], a[2], a[3]},
                  {weights.words[i], weights.words[i + 1]});
      }
    }
    if constexpr (kWords % 2 == 1) {
#pragma unroll
      for (int n = 0; n < kTaskSteps; ++n) {
        const int i = n % 2 == 1 ? 0 : kWords - 1;
        const uint32_t* a = source + 2 * (n + i);
        Mma<T, 1>(sums[n], {a[0], a[1]}, {weights.words[i]});
      }
    }
  }

  // All rows of one chunk of one layer of the band.
  static __device__ __forceinline__ void AddRows(const BandDataPass& pass,
                                                 const T* top,
                                                 const uint32_t* table,
                                                 Sums& even, Sums& odd) {
    Source source;
    LoadRowOfMatrices<false>(source, top);
    Weights above = Load(table);
    Add(even, source, above);
#pragma unroll 2
    for (int row = 1; row < pass.band.rows; ++row) {
      LoadRowOfMatrices<false>(source, top + pass.box.RowOffset(row));
      const Weights weights = Load(table + row * kTableRow);
      Add(odd, source, above);
      Add(even, source, weights);
      above = weights;
    }
    LoadRowOfMatrices<false>(source, top + pass.box.RowOffset(pass.band.rows));
    Add(odd, source, above);
  }
};

template <typename T, int kSteps>
__global__ void __launch_bounds__(kMostBandThreads, 3)
    BandData(const __grid_constant__ BandDataPass pass, Tensors<T> tensors) {
  FollowEarlierKernel();
  using Math = Product<T, kSteps>;
  const Band& band = pass.band;
  const Box& box = pass.box;
  const int lane = threadIdx.x % kWarpSize;
  // Through a shuffle, which tells nvcc that the lanes branch together.
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0);
  const int warps = blockDim.x / kWarpSize;
  T* staged = reinterpret_cast<T*>(DynamicSharedMemory());
  auto* table =
      reinterpret_cast<uint32_t*>(staged + pass.terms * box.elements());
  float* scratch = reinterpret_cast<float*>(table + pass.table_words) +
                   warp * BandDataPass::kScratchFloats;

#pragma unroll 1
  for (int i = 4 * threadIdx.x; i < pass.table_words; i += 4 * blockDim.x) {
    *reinterpret_cast<uint4*>(table + i) = {};
  }
  __syncthreads();

  const auto [channel, tile] = pass.tiles.Divide(blockIdx.x);
  const auto [volume, origin] = pass.tiling.Locate(tile);
  const int filter = channel * pass.terms;
#pragma unroll 1
  for (int term = 0; term < pass.terms; ++term) {
    const Volumes& from = band.source;
    Stage(from,
          tensors.source + volume * from.volume_stride +
              from.channel_of_filter.Quotient(filter + term) *
                  from.channel_stride,
          {origin.layer - band.pad.layer, origin.row - band.pad.row,
           origin.column - band.pad.column},
          band.fold, box, staged + term * box.elements());
  }
  CommitCopies();
  const Epilogue& epilogue = tensors.epilogue;
  const float bias = epilogue.Bias<T>(channel);
  Math::FillTable(pass, tensors.w + filter * band.taps, table);
  WaitForCopies<0>();
  __syncthreads();
  RoundTile<T>(staged, pass.terms * box.elements() * sizeof(T));

  const int first =
      volume * band.target.volume_stride + channel * band.target.channel_stride;
#pragma unroll 1
  for (int task = warp; task < pass.tiling.tasks; task += warps) {
    const auto [run, across] = pass.tiling.tasks_across.Divide(task);
    const int column = across * kTaskColumns;
    if (origin.column + column >= band.extent.column) continue;
    const auto [layer, pair] = pass.tiling.lines_per_layer.Divide(
        std::min(run * kTaskLines + lane % 16, pass.tiling.lines - 1));
    const T* top = staged + layer * box.layer_pitch + box.RowOffset(2 * pair) +
                   column + lane / 16 * kPerVector<T>;
    const uint32_t* weights = table + Math::LaneOffset(lane);
    Sums sums[2];
#pragma unroll
    for (int i = 0; i < 8 * kTaskSteps; ++i)
      sums[i % 2][i / 8][i / 2 % 4] = bias;
    int term = 0;
    int a = 0;
    int chunk = 0;
#pragma unroll 1
    do {
      Math::AddRows(pass,
                    top + term * box.elements() +
                        a * band.layer_dilation * box.layer_pitch +
                        chunk * kChunkTaps,
                    weights, sums[0], sums[1]);
      weights += band.rows * Math::kTableRow;
      if (kSteps < 5 || ++chunk == band.chunks) {
        chunk = 0;
        if (++a == band.kernel.layer) {
          a = 0;
          ++term;
        }
      }
    } while (term < pass.terms);
    const int2 place =
        LocateRow(pass, origin, run * kTaskLines + lane / 16 * 8 + lane % 8,
                  lane / 8 % 2, column);
    StoreTask<T>(pass, sums, place, scratch, lane, epilogue, first);
  }
}

}  // namespace

Status LaunchBandDataPass(const BandDataPass& pass, const LaunchShape& shape,
                          const ConvProblem& problem,
                          const ConvBuffers& buffers, Stream stream) {
  return DispatchWordType(problem.type, [&]<typename T>(T) {
    const Tensors<T> tensors = {
        static_cast<const T*>(buffers.side(Opposite(problem.writes))),
        static_cast<const T*>(buffers.w),
        {problem, buffers}};
    return DispatchSteps(pass.band, [&](auto steps) {
      return LaunchEarly(BandData<T, decltype(steps)::value>, shape, stream,
                         pass, tensors);
    });
  });
}

}  // namespace portafilter::planar
