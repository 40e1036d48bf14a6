#include <algorithm>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/common/words.h"
#include "operators/conv/solvers/rewrites/staging/row_map.h"
#include "operators/conv/solvers/rewrites/staging/rows.h"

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
        pixels(static_cast<int>(form.batch * form.positions())),
        channels(static_cast<int>(form.channels)),
        row_channels(static_cast<int>(form.row_channels)) {}

  // Where channel 0 of a pixel is in an NCHW image.
  __device__ int64_t PlaneOffset(int pixel) const {
    const auto [sample, position] = positions.Divide(pixel);
    return int64_t{sample} * channels * positions.value() + position;
  }

  RowMap map;
  Divisor positions;
  int pixels;
  int channels;
  int row_channels;
  const T* from = nullptr;
  T* to = nullptr;
  float* sums = nullptr;
  Epilogue epilogue;
};

// A block transposes kChannels by kPixels values through shared memory. On the
// image's side a thread moves N pixels of one channel at a time; on the rows'
// side, one vector of channels.
template <typename T, int kChannels, int N>
struct Tile {
  static constexpr int kPixels = kTileValues / kChannels;
  // An odd number of words, against bank conflicts.
  static constexpr int kPitch = kPixels + 4 / sizeof(T);
  static constexpr int kPerWord = std::min<int>(N, 4 / sizeof(T));

  static constexpr int kPlaneLanes = kPixels / N;
  static constexpr int kChannelsAtOnce = kThreads / kPlaneLanes;
  static constexpr int kPlaneSteps = kChannels / kChannelsAtOnce;

  static constexpr int kRowLanes = kChannels / kPerVector<T>;
  static constexpr int kRowsAtOnce = kThreads / kRowLanes;
  static constexpr int kRowSteps = kPixels / kRowsAtOnce;

  using Word = Packed<T, kPerWord>;
  using Vector = Packed<T, kPerVector<T>>;
};

// Neighbouring blocks take the channels of the same pixels, so that whole rows
// are written together.
template <typename T, int kChannels, int N>
__global__ void __launch_bounds__(kThreads)
    PlanesToRows(Task<T> task, Divisor channel_tiles, int parts) {
  FollowEarlierKernel();
  using Shape = Tile<T, kChannels, N>;
  __shared__ Packed<T, 4 / sizeof(T)>
      words[kChannels * Shape::kPitch * sizeof(T) / 4];
  T* tile = reinterpret_cast<T*>(words);
  const auto [part, channel_tile] = channel_tiles.Divide(blockIdx.x);
  const int first_channel = channel_tile * kChannels;
  const int column = threadIdx.x % Shape::kPlaneLanes * N;
  const int line = threadIdx.x / Shape::kPlaneLanes;
  float sums[Shape::kPlaneSteps] = {};

  for (int64_t first = int64_t{part} * Shape::kPixels; first < task.pixels;
       first += parts * Shape::kPixels) {
    const bool inside = first + column < task.pixels;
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
      const int pixel = threadIdx.x / Shape::kRowLanes + s * Shape::kRowsAtOnce;
      if (first + pixel >= task.pixels ||
          first_channel + channel >= task.row_channels) {
        continue;
      }
      const int64_t row = task.map.RowOf(first + pixel);
      typename Shape::Vector vector;
#pragma unroll
      for (int j = 0; j < kPerVector<T>; ++j) {
        vector[j] = tile[(channel + j) * Shape::kPitch + pixel];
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
  FollowEarlierKernel();
  using Shape = Tile<T, kChannels, N>;
  __shared__ Packed<T, 4 / sizeof(T)>
      words[kChannels * Shape::kPitch * sizeof(T) / 4];
  T* tile = reinterpret_cast<T*>(words);
  const auto [pixel_tile, channel_tile] = channel_tiles.Divide(blockIdx.x);
  const int first_channel = channel_tile * kChannels;
  const int first = pixel_tile * Shape::kPixels;

  const int lane_channel = threadIdx.x % Shape::kRowLanes * kPerVector<T>;
  const int lane_pixel = threadIdx.x / Shape::kRowLanes;
  typename Shape::Vector loaded[Shape::kRowSteps] = {};
#pragma unroll
  for (int s = 0; s < Shape::kRowSteps; ++s) {
    const int pixel = lane_pixel + s * Shape::kRowsAtOnce;
    const int64_t row =
        pixel < task.pixels - first ? task.map.RowOf(first + pixel) : -1;
    if (row >= 0 && first_channel + lane_channel < task.row_channels) {
      loaded[s] = Shape::Vector::Load(task.from + row * task.row_channels +
                                      first_channel + lane_channel);
    }
  }
#pragma unroll
  for (int s = 0; s < Shape::kRowSteps; ++s) {
#pragma unroll
    for (int j = 0; j < kPerVector<T>; ++j) {
      tile[(lane_channel + j) * Shape::kPitch + lane_pixel +
           s * Shape::kRowsAtOnce] = loaded[s][j];
    }
  }
  __syncthreads();

  const int column = threadIdx.x % Shape::kPlaneLanes * N;
  if (column >= task.pixels - first) return;
  const int64_t offset = task.PlaneOffset(first + column);
#pragma unroll 4
  for (int s = 0; s < Shape::kPlaneSteps; ++s) {
    const int line =
        threadIdx.x / Shape::kPlaneLanes + s * Shape::kChannelsAtOnce;
    const int64_t channel = first_channel + line;
    if (channel >= task.channels) return;
    const Epilogue& epilogue = task.epilogue;
    const float bias = epilogue.Bias<T>(channel);
    float values[N];
#pragma unroll
    for (int j = 0; j < N; j += Shape::kPerWord) {
      const auto word =
          Shape::Word::Load(tile + line * Shape::kPitch + column + j);
#pragma unroll
      for (int i = 0; i < Shape::kPerWord; ++i) values[j + i] = word[i] + bias;
    }
    epilogue.Finish<T>(values,
                       VectorAt{offset + channel * task.positions.value()});
  }
}

// For an NHWC image, N channels at a time.
template <typename T, int N>
struct PixelsToRows {
  __device__ void operator()(int64_t index) const {
    const int64_t pixel = index / (task.row_channels / N);
    const int64_t channel = index * N - pixel * task.row_channels;
    const int64_t row = task.map.RowOf(pixel);
    Packed<T, N> packed = {};
    if (row < 0) return;
    if (channel < task.channels) {
      packed = Packed<T, N>::Load(task.from + pixel * task.channels + channel);
    }
    packed.Store(task.to + row * task.row_channels + channel);
  }

  Task<T> task;
};

template <typename T, int N>
struct RowsToPixels {
  __device__ void operator()(int64_t index) const {
    const int64_t pixel = index / (task.channels / N);
    const int64_t channel = index * N - pixel * task.channels;
    const int64_t row = task.map.RowOf(pixel);
    Packed<T, N> packed = {};
    if (row >= 0) {
      packed =
          Packed<T, N>::Load(task.from + row * task.row_channels + channel);
    }
    const Epilogue& epilogue = task.epilogue;
    const auto bias = epilogue.Biases<T, N>(channel);
    float values[N];
#pragma unroll
    for (int j = 0; j < N; ++j) values[j] = packed[j] + bias[j];
    epilogue.Finish<T>(values, VectorAt{index * N});
  }

  Task<T> task;
};

// A warp looks at 32 rows, and clears together each that has no pixel.
__global__ void ClearPadding(RowMap map, int rows, int vectors, uint4* to) {
  FollowEarlierKernel();
  const int64_t own = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int lane = threadIdx.x % kWarpSize;
  const unsigned is_padding = own < rows && !map.HasPixel(own) ? 1U << lane : 0;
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

int64_t PixelTiles(const RowsOfImage& form) {
  return CeilDiv(form.batch * form.positions(),
                 kTileValues / TileChannels(form));
}

// Calls body(T, N) with the widest access that the image allows.
template <typename Body>
Status DispatchWidth(const RowsOfImage& form, const Body& body) {
  return DispatchWordType(form.type, [&]<typename T>(T zero) -> Status {
    const int64_t run =
        form.order == Order::kNchw ? form.positions() : form.channels;
    if (form.alignment == kMaxAlignment && run % kPerVector<T> == 0) {
      return body(zero, std::integral_constant<int, kPerVector<T>>());
    }
    if constexpr (sizeof(T) == 2) {
      if (form.alignment >= kMaxAlignment / 2 && run % 4 == 0) {
        return body(zero, std::integral_constant<int, 4>());
      }
    }
    return body(zero, std::integral_constant<int, 1>());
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
    form.axes[a].size = form.axes[a].macropixels =
        side == Side::kX ? axis.in : axis.out;
  }
  return form;
}

int64_t SumParts(const RowsOfImage& form) {
  const int64_t most =
      CeilDiv(kSummingBlocksPerMultiprocessor * form.multiprocessors,
              ChannelTiles(form));
  // As few as take the same number of rounds.
  return CeilDiv(PixelTiles(form), CeilDiv(PixelTiles(form), most));
}

Status ImageToRows(const RowsOfImage& form, const void* image, void* rows,
                   float* sums, Stream stream) {
  const bool padded =
      std::any_of(form.axes.begin(), form.axes.end(), [](const FoldedAxis& a) {
        return a.shift > 0 || a.macropixels * a.phases > a.size + a.shift;
      });
  if (padded) {
    PF_RETURN_IF_ERROR(LaunchEarly(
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
      return LaunchForEachIndex(task.pixels * form.row_channels / N, stream,
                                PixelsToRows<T, N>{task});
    }
    const int64_t parts = sums != nullptr ? SumParts(form) : PixelTiles(form);
    return LaunchEarly(TileChannels(form) == 32 ? PlanesToRows<T, 32, N>
                                                : PlanesToRows<T, 64, N>,
                       {dim3(parts * ChannelTiles(form)), kThreads}, stream,
                       task, Divisor(ChannelTiles(form)),
                       static_cast<int>(parts));
  });
}

Status ImageToRowsAndBiasGradient(const ConvProblem& problem,
                                  const RowsOfImage& form,
                                  const ConvBuffers& buffers, void* rows,
                                  std::byte* sums, Stream stream) {
  PF_RETURN_IF_ERROR(ImageToRows(form, buffers.side(problem.sums), rows,
                                 reinterpret_cast<float*>(sums), stream));
  return ReducePartials(problem, sums, SumParts(form), form.channels,
                        form.channels, buffers.db, stream);
}

Status RowsToImage(const RowsOfImage& form, const void* rows,
                   const Epilogue& epilogue, Stream stream) {
  return DispatchWidth(form, [&]<typename T, int N>(
                                 T, std::integral_constant<int, N>) {
    Task<T> task(form);
    task.from = static_cast<const T*>(rows);
    task.epilogue = epilogue;
    if (form.order == Order::kNhwc) {
      return LaunchForEachIndex(task.pixels * form.channels / N, stream,
                                RowsToPixels<T, N>{task});
    }
    return LaunchEarly(TileChannels(form) == 32 ? RowsToPlanes<T, 32, N>
                                                : RowsToPlanes<T, 64, N>,
                       {dim3(PixelTiles(form) * ChannelTiles(form)), kThreads},
                       stream, task, Divisor(ChannelTiles(form)));
  });
}

}  // namespace portafilter
