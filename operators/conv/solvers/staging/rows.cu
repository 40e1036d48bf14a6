#include <algorithm>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/staging/row_map.h"
#include "operators/conv/solvers/staging/rows.h"

namespace portafilter {
namespace {

constexpr int kThreads = 256;
constexpr int kTileValues = 4096;
constexpr int kSummingBlocksPerMultiprocessor = 6;

template <typename T>
struct Task {
  explicit Task(const RowsOfImage& form)
      : map(form),
        positions(form.positions()),
        places(static_cast<int>(form.batch * form.positions())),
        channels(static_cast<int>(form.channels)),
        row_channels(static_cast<int>(form.row_channels)) {}

  // Where channel 0 of a place is in an NCHW image.
  __device__ int64_t PlaneOffset(int place) const {
    const auto [sample, position] = positions.Divide(place);
    return int64_t{sample} * channels * positions.value() + position;
  }

  RowMap map;
  Divisor positions;
  int places;
  int channels;
  int row_channels;
  const T* from = nullptr;
  T* to = nullptr;
  float* sums = nullptr;
  const T* bias = nullptr;
  const T* residual = nullptr;
  Activation activation = Activation::kIdentity;
};

// Adds the residual, activates, and stores N values at `offset` of the image.
template <typename T, int N>
__device__ __forceinline__ void Finish(const Task<T>& task, float (&values)[N],
                                       int64_t offset) {
  Packed<T, N> packed;
  if (task.residual != nullptr) {
    packed = Packed<T, N>::Load(task.residual + offset);
#pragma unroll
    for (int j = 0; j < N; ++j) values[j] += packed[j];
  }
  ActivateAll(task.activation, values);
#pragma unroll
  for (int j = 0; j < N; ++j) packed[j] = T(values[j]);
  packed.Store(task.to + offset);
}

// A block transposes kChannels by kPlaces values through shared memory. On the
// image's side a thread moves N places of one channel at a time; on the rows'
// side, one vector of channels.
template <typename T, int kChannels, int N>
struct Tile {
  static constexpr int kPlaces = kTileValues / kChannels;
  // An odd number of words, against bank conflicts.
  static constexpr int kPitch = kPlaces + 4 / sizeof(T);
  static constexpr int kPerWord = std::min<int>(N, 4 / sizeof(T));

  static constexpr int kPlaneLanes = kPlaces / N;
  static constexpr int kChannelsAtOnce = kThreads / kPlaneLanes;
  static constexpr int kPlaneSteps = kChannels / kChannelsAtOnce;

  static constexpr int kRowLanes = kChannels / kPerVector<T>;
  static constexpr int kRowsAtOnce = kThreads / kRowLanes;
  static constexpr int kRowSteps = kPlaces / kRowsAtOnce;

  using Word = Packed<T, kPerWord>;
  using Vector = Packed<T, kPerVector<T>>;
};

// Neighbouring blocks take the channels of the same places, so that whole rows
// are written together.
template <typename T, int kChannels, int N>
__global__ void __launch_bounds__(kThreads)
    PlanesToRows(Task<T> task, Divisor channel_tiles, int parts) {
  using Shape = Tile<T, kChannels, N>;
  __shared__ Packed<T, 4 / sizeof(T)>
      words[kChannels * Shape::kPitch * sizeof(T) / 4];
  T* tile = reinterpret_cast<T*>(words);
  const auto [part, channel_tile] = channel_tiles.Divide(blockIdx.x);
  const int first_channel = channel_tile * kChannels;
  const int column = threadIdx.x % Shape::kPlaneLanes * N;
  const int line = threadIdx.x / Shape::kPlaneLanes;
  float sums[Shape::kPlaneSteps] = {};

  for (int64_t first = int64_t{part} * Shape::kPlaces; first < task.places;
       first += parts * Shape::kPlaces) {
    const bool inside = first + column < task.places;
    const T* source = task.from + task.PlaneOffset(inside ? first + column : 0);
    Packed<T, N> loaded[Shape::kPlaneSteps] = {};
#pragma unroll
    for (int s = 0; s < Shape::kPlaneSteps; ++s) {
      const int64_t channel = first_channel + line + s * Shape::kChannelsAtOnce;
      if (inside && channel < task.channels) {
        loaded[s] =
            Packed<T, N>::Load(source + channel * task.positions.value());
      }
    }
    __syncthreads();  // The last tile has been read.
#pragma unroll
    for (int s = 0; s < Shape::kPlaneSteps; ++s) {
      T* to =
          tile + (line + s * Shape::kChannelsAtOnce) * Shape::kPitch + column;
#pragma unroll
      for (int j = 0; j < N; j += Shape::kPerWord) {
        typename Shape::Word word;
#pragma unroll
        for (int i = 0; i < Shape::kPerWord; ++i) {
          word[i] = loaded[s][j + i];
          if (task.sums != nullptr) sums[s] += word[i];
        }
        word.Store(to + j);
      }
    }
    __syncthreads();
    const int channel = threadIdx.x % Shape::kRowLanes * kPerVector<T>;
#pragma unroll
    for (int s = 0; s < Shape::kRowSteps; ++s) {
      const int place = threadIdx.x / Shape::kRowLanes + s * Shape::kRowsAtOnce;
      if (first + place >= task.places ||
          first_channel + channel >= task.row_channels) {
        continue;
      }
      const int64_t row = task.map.RowOf(first + place);
      typename Shape::Vector vector;
#pragma unroll
      for (int j = 0; j < kPerVector<T>; ++j) {
        vector[j] = tile[(channel + j) * Shape::kPitch + place];
      }
      if (row >= 0) {
        vector.Store(task.to + row * task.row_channels + first_channel +
                     channel);
      }
    }
  }
  if (task.sums == nullptr) return;

  // The lanes of one channel are a part of a warp, or several warps.
  constexpr int kLanes = std::min(Shape::kPlaneLanes, kWarpSize);
  constexpr int kWarps = Shape::kPlaneLanes / kLanes;
  __shared__ float warp_sums[kChannels][kWarps];
#pragma unroll
  for (int s = 0; s < Shape::kPlaneSteps; ++s) {
#pragma unroll
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      sums[s] += __shfl_xor_sync(kAllLanes, sums[s], distance);
    }
    if (threadIdx.x % kLanes == 0) {
      warp_sums[line + s * Shape::kChannelsAtOnce][column / N / kLanes] =
          sums[s];
    }
  }
  __syncthreads();
  const int channel = first_channel + threadIdx.x;
  if (threadIdx.x >= kChannels || channel >= task.channels) return;
  float sum = 0;
  for (int warp = 0; warp < kWarps; ++warp) sum += warp_sums[threadIdx.x][warp];
  task.sums[int64_t{part} * task.channels + channel] = sum;
}

template <typename T, int kChannels, int N>
__global__ void __launch_bounds__(kThreads)
    RowsToPlanes(Task<T> task, Divisor channel_tiles) {
  using Shape = Tile<T, kChannels, N>;
  __shared__ Packed<T, 4 / sizeof(T)>
      words[kChannels * Shape::kPitch * sizeof(T) / 4];
  T* tile = reinterpret_cast<T*>(words);
  const auto [place_tile, channel_tile] = channel_tiles.Divide(blockIdx.x);
  const int first_channel = channel_tile * kChannels;
  const int first = place_tile * Shape::kPlaces;

  const int lane_channel = threadIdx.x % Shape::kRowLanes * kPerVector<T>;
  const int lane_place = threadIdx.x / Shape::kRowLanes;
  typename Shape::Vector loaded[Shape::kRowSteps] = {};
#pragma unroll
  for (int s = 0; s < Shape::kRowSteps; ++s) {
    const int place = lane_place + s * Shape::kRowsAtOnce;
    const int64_t row =
        place < task.places - first ? task.map.RowOf(first + place) : -1;
    if (row >= 0 && first_channel + lane_channel < task.row_channels) {
      loaded[s] = Shape::Vector::Load(task.from + row * task.row_channels +
                                      first_channel + lane_channel);
    }
  }
#pragma unroll
  for (int s = 0; s < Shape::kRowSteps; ++s) {
#pragma unroll
    for (int j = 0; j < kPerVector<T>; ++j) {
      tile[(lane_channel + j) * Shape::kPitch + lane_place +
           s * Shape::kRowsAtOnce] = loaded[s][j];
    }
  }
  __syncthreads();

  const int column = threadIdx.x % Shape::kPlaneLanes * N;
  if (column >= task.places - first) return;
  const int64_t offset = task.PlaneOffset(first + column);
#pragma unroll 4
  for (int s = 0; s < Shape::kPlaneSteps; ++s) {
    const int line =
        threadIdx.x / Shape::kPlaneLanes + s * Shape::kChannelsAtOnce;
    const int64_t channel = first_channel + line;
    if (channel >= task.channels) return;
    const float bias = task.bias != nullptr ? float{task.bias[channel]} : 0;
    float values[N];
#pragma unroll
    for (int j = 0; j < N; j += Shape::kPerWord) {
      const auto word =
          Shape::Word::Load(tile + line * Shape::kPitch + column + j);
#pragma unroll
      for (int i = 0; i < Shape::kPerWord; ++i) values[j + i] = word[i] + bias;
    }
    Finish(task, values, offset + channel * task.positions.value());
  }
}

// For an NHWC image, N channels at a time.
template <typename T, int N>
struct PlacesToRows {
  __device__ void operator()(int64_t index) const {
    const int64_t place = index / (task.row_channels / N);
    const int64_t channel = index * N - place * task.row_channels;
    const int64_t row = task.map.RowOf(place);
    Packed<T, N> packed = {};
    if (row < 0) return;
    if (channel < task.channels) {
      packed = Packed<T, N>::Load(task.from + place * task.channels + channel);
    }
    packed.Store(task.to + row * task.row_channels + channel);
  }

  Task<T> task;
};

template <typename T, int N>
struct RowsToPlaces {
  __device__ void operator()(int64_t index) const {
    const int64_t place = index / (task.channels / N);
    const int64_t channel = index * N - place * task.channels;
    const int64_t row = task.map.RowOf(place);
    Packed<T, N> packed = {};
    Packed<T, N> bias = {};
    if (row >= 0) {
      packed =
          Packed<T, N>::Load(task.from + row * task.row_channels + channel);
    }
    if (task.bias != nullptr) bias = Packed<T, N>::Load(task.bias + channel);
    float values[N];
#pragma unroll
    for (int j = 0; j < N; ++j) values[j] = packed[j] + bias[j];
    Finish(task, values, index * N);
  }

  Task<T> task;
};

// A warp looks at 32 rows, and clears together each that has no place.
__global__ void ClearPadding(RowMap map, int rows, int vectors, uint4* to) {
  const int64_t own = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int lane = threadIdx.x % kWarpSize;
  const unsigned is_padding = own < rows && !map.HasPlace(own) ? 1U << lane : 0;
  unsigned left = SumOverWarp(is_padding);
  for (int64_t row = own - lane; left != 0; left >>= 1, ++row) {
    for (int v = lane; (left & 1) != 0 && v < vectors; v += kWarpSize) {
      to[row * vectors + v] = {};
    }
  }
}

// The narrower tile where the wider would be half empty.
int TileChannels(const RowsOfImage& form) {
  const int64_t rest = form.row_channels % 64;
  return rest > 0 && rest <= 32 && form.row_channels < 256 ? 32 : 64;
}

int64_t ChannelTiles(const RowsOfImage& form) {
  return CeilDiv(form.row_channels, TileChannels(form));
}

int64_t PlaceTiles(const RowsOfImage& form) {
  return CeilDiv(form.batch * form.positions(),
                 kTileValues / TileChannels(form));
}

// Calls body(T, N) with the widest access that the image allows.
template <typename Body>
Status DispatchWidth(const RowsOfImage& form, const Body& body) {
  return DispatchFloat(form.type, [&]<typename T>(T zero) -> Status {
    if constexpr (sizeof(T) > 4) {
      return InternalError("rows take no float64");
    } else {
      const int64_t run =
          form.order == Order::kNchw ? form.positions() : form.channels;
      if (form.alignment == kMaxAlignment && run % kPerVector<T> == 0) {
        return body(zero, std::integral_constant<int, kPerVector<T>>());
      }
      return body(zero, std::integral_constant<int, 1>());
    }
  });
}

}  // namespace

RowsOfImage PlainRows(const ConvProblem& problem, Side side,
                      int multiprocessors) {
  const int64_t channels = problem.layout(side).channels;
  RowsOfImage form = {
      .type = problem.type,
      .order = problem.order,
      .alignment = problem.alignment,
      .batch = problem.geometry.batch,
      .channels = channels,
      .row_channels = RoundUp(
          channels, kMaxAlignment / static_cast<int>(SizeOf(problem.type))),
      .multiprocessors = multiprocessors};
  for (int a = 0; a < 3; ++a) {
    const ConvAxis& axis = problem.geometry.axes[a];
    form.axes[a].size = form.axes[a].cells =
        side == Side::kX ? axis.in : axis.out;
  }
  return form;
}

int64_t SumParts(const RowsOfImage& form) {
  const int64_t most =
      CeilDiv(kSummingBlocksPerMultiprocessor * form.multiprocessors,
              ChannelTiles(form));
  // As few as take the same number of rounds.
  return CeilDiv(PlaceTiles(form), CeilDiv(PlaceTiles(form), most));
}

Status ImageToRows(const RowsOfImage& form, const void* image, void* rows,
                   float* sums, Stream stream) {
  const bool padded =
      std::any_of(form.axes.begin(), form.axes.end(), [](const FoldedAxis& a) {
        return a.shift > 0 || a.cells * a.phases > a.size + a.shift;
      });
  if (padded) {
    PF_RETURN_IF_ERROR(Launch(
        ClearPadding, {dim3(CeilDiv(form.rows(), kThreads)), kThreads}, stream,
        RowMap(form), static_cast<int>(form.rows()),
        static_cast<int>(form.row_channels * SizeOf(form.type) / sizeof(uint4)),
        static_cast<uint4*>(rows)));
  }
  return DispatchWidth(form, [&]<typename T, int N>(
                                 T, std::integral_constant<int, N>) {
    Task<T> task(form);
    task.from = static_cast<const T*>(image);
    task.to = static_cast<T*>(rows);
    task.sums = sums;
    if (form.order == Order::kNhwc) {
      return LaunchForEachIndex(task.places * form.row_channels / N, stream,
                                PlacesToRows<T, N>{task});
    }
    const int64_t parts = sums != nullptr ? SumParts(form) : PlaceTiles(form);
    return Launch(TileChannels(form) == 32 ? PlanesToRows<T, 32, N>
                                           : PlanesToRows<T, 64, N>,
                  {dim3(parts * ChannelTiles(form)), kThreads}, stream, task,
                  Divisor(ChannelTiles(form)), static_cast<int>(parts));
  });
}

Status RowsToImage(const RowsOfImage& form, const void* rows,
                   const RowsEpilogue& epilogue, void* image, Stream stream) {
  return DispatchWidth(
      form, [&]<typename T, int N>(T, std::integral_constant<int, N>) {
        Task<T> task(form);
        task.from = static_cast<const T*>(rows);
        task.to = static_cast<T*>(image);
        task.bias = static_cast<const T*>(epilogue.bias);
        task.residual = static_cast<const T*>(epilogue.residual);
        task.activation = epilogue.activation;
        if (form.order == Order::kNhwc) {
          return LaunchForEachIndex(task.places * form.channels / N, stream,
                                    RowsToPlaces<T, N>{task});
        }
        return Launch(TileChannels(form) == 32 ? RowsToPlanes<T, 32, N>
                                               : RowsToPlanes<T, 64, N>,
                      {dim3(PlaceTiles(form) * ChannelTiles(form)), kThreads},
                      stream, task, Divisor(ChannelTiles(form)));
      });
}

}  // namespace portafilter
