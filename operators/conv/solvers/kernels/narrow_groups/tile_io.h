// Moves tiles between tensors of either order and shared memory. For kernel.cu.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILE_IO_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILE_IO_H_

#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/narrow_groups/task.h"

namespace portafilter::narrow_groups {

// A count with no sign to extend makes the product shorter.
__device__ __forceinline__ int64_t Times(uint32_t count, int64_t stride) {
  return count * stride;
}

// Calls body(offset in shared memory, index in the tensor, inside, live) for
// this thread's chunks of the tile. If the row is `inside` the tensor, that has
// the chunk's first `live` channels, which may be none.
template <typename T, Part kPart, int kUnroll, typename Body>
__device__ __forceinline__ void ForEachChunk(const Task& task,
                                             const Corner& corner, int tile,
                                             const Body& body) {
  const TensorShape& tensor = task.mapping.tensors[kPart];
  const TileLayout& layout = task.tiling.parts[kPart];
  const Crew& crew = task.crews[kPart];
  const auto position = [&](int axis, int entry) {
    return corner.position[axis] + entry * task.mapping.axes[axis].step[kPart];
  };
  const bool planar = task.mapping.planar;
#pragma unroll 1
  for (int item = threadIdx.x; item < crew.items; item += blockDim.x) {
    const auto [rest, inner] = crew.inner.Divide(item);
    const auto [outer, middle] = crew.middle.Divide(rest);
    const int chunk = planar ? outer : inner;
    const int column = planar ? inner : middle;
    const int first_row = planar ? middle : outer;
    const int live = Within(position(kWidth, column), tensor.size[kWidth])
                         ? LiveChannels(task, kPart) - chunk * kPerVector<T>
                         : 0;
    int64_t top_index = corner.index + Times(chunk, crew.chunk_stride) +
                        Times(column, crew.stride[kWidth]) +
                        Times(first_row, crew.stride[kHeight]);
    int top_offset = tile + chunk * layout.chunk_pitch + column * kChunkBytes +
                     first_row * layout.row_pitch;
    const int rows = crew.rows - (first_row < crew.full_lanes ? 0 : 1);
    int n = 0;
#pragma unroll 1
    do {
      int plane = 0;
#pragma unroll 1
      do {
        const bool exists =
            (corner.sample + n < task.mapping.batch) &
            Within(position(kDepth, plane), tensor.size[kDepth]);
        const int height = exists ? tensor.size[kHeight] : 0;
        int64_t index = top_index;
        int offset = top_offset;
        if constexpr (kPart == kHalo) {
          index += Times(plane, crew.stride[kDepth]);
          offset += plane * layout.plane_pitch;
        }
        int y = position(kHeight, first_row);
#pragma unroll kUnroll
        for (int row = 0; row < rows; ++row) {
          body(offset, index, Within(y, height), live);
          y += crew.position_step;
          offset += crew.offset_step;
          index += crew.index_step;
        }
      } while (kPart == kHalo && ++plane < layout.extent[kDepth]);
      top_index += tensor.sample_stride;
      top_offset += layout.sample_pitch;
    } while (++n < task.tiling.config.samples);
  }
}

// Starts loading a tile. All that the tensor lacks becomes zero.
template <typename T, Part kPart>
__device__ __forceinline__ void LoadTile(const Task& task, SharedMemory shared,
                                         const Corner corner, int tile) {
  const TensorShape& tensor = task.mapping.tensors[kPart];
  const T* from = static_cast<const T*>(task.inputs[kPart]);
  if (tensor.access == Access::kChunk) {
    ForEachChunk<T, kPart, 2>(
        task, corner, tile,
        [&](int offset, int64_t index, bool inside, int live) {
          CopyAsync<kChunkBytes>(shared.At<T>(offset), from + index,
                                 inside & (live > 0));
        });
  } else if (sizeof(T) == 4 || tensor.access == Access::kWord) {
    constexpr int kPerWord = 4 / sizeof(T);
    ForEachChunk<T, kPart, 1>(
        task, corner, tile,
        [&](int offset, int64_t index, bool inside, int live) {
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            // Half-warps start on different words, which halves bank conflicts.
            const int channel = (i + threadIdx.x / 16) % 4 * kPerWord;
            CopyAsync<4>(
                shared.At<T>(offset) + channel,
                from + index + int64_t{channel} * tensor.channel_stride,
                inside & (channel < live));
          }
        });
  } else {
    ForEachChunk<T, kPart, 2>(
        task, corner, tile,
        [&](int offset, int64_t index, bool inside, int live) {
          const auto* bits = reinterpret_cast<const uint16_t*>(from + index);
          Packed<uint16_t, 8> chunk;
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            chunk[i] = inside & (i < live)
                           ? __ldg(bits + int64_t{i} * tensor.channel_stride)
                           : 0;
          }
          chunk.Store(shared.At<uint16_t>(offset));
        });
  }
}

template <typename T>
using Chunk = Packed<T, kPerVector<T>>;

template <typename T>
__device__ __forceinline__ void StoreTile(const Task& task, SharedMemory shared,
                                          const Corner corner, int tile) {
  const TensorShape& tensor = task.mapping.tensors[kCenter];
  T* out = task.epilogue.out<T>();
  const auto store = [&](const Chunk<T>& chunk, int64_t index, int live) {
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      if (i < live) out[index + int64_t{i} * tensor.channel_stride] = chunk[i];
    }
  };
  const bool whole = tensor.access == Access::kChunk;
  if (!task.epilogue.only_stores()) {
    ForEachChunk<T, kCenter, 1>(
        task, corner, tile,
        [&](int offset, int64_t index, bool inside, int live) {
          if (!inside || live <= 0) return;
          float values[kPerVector<T>];
          VectorAt{0}.Load(shared.At<T>(offset), values);
          if (whole) return task.epilogue.Finish<T>(values, VectorAt{index});
          task.epilogue.Finish<T>(values,
                                  SpacedAt{index, tensor.channel_stride, live});
        });
  } else if (whole) {
    ForEachChunk<T, kCenter, 2>(
        task, corner, tile,
        [&](int offset, int64_t index, bool inside, int live) {
          const auto chunk = Chunk<T>::Load(shared.At<T>(offset));
          if (inside & (live > 0)) chunk.Store(out + index);
        });
  } else {
    ForEachChunk<T, kCenter, 1>(
        task, corner, tile,
        [&](int offset, int64_t index, bool inside, int live) {
          store(Chunk<T>::Load(shared.At<T>(offset)), index, inside ? live : 0);
        });
  }
}

}  // namespace portafilter::narrow_groups

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_NARROW_GROUPS_TILE_IO_H_
