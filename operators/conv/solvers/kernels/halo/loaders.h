// The warps that fill the rings.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LOADERS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LOADERS_H_

#include "operators/conv/solvers/kernels/halo/rings.h"

namespace portafilter::halo {

__device__ __forceinline__ bool LeadsWarp() {
  return threadIdx.x % kWarpSize == 0;
}

// Has one lane start the copies into the ring's next stage.
template <typename Copy>
__device__ __forceinline__ void FillStage(Ring& ring, const Copy& copy) {
  ring.WaitUntilFree();
  if (LeadsWarp()) {
    copy();
    Arrive(ring.barrier(kLoaded));
  }
  __syncwarp();
  ring.Advance();
}

// Brings what the job's epilogue adds to the L2 cache.
template <typename T>
__device__ __forceinline__ void PrefetchAddends(const Task& task,
                                                const Job& job) {
  constexpr int kLineChannels = 128 / sizeof(T);
  if (task.columns != task.channels) return;
  const auto& [d, h, w] = task.axes;
  const int first_column = job.column_tile * task.tile_columns;
  const int end = std::min(first_column + task.tile_columns, task.channels);
  // A tile's sides are powers of two.
  const int log_width = __popc(w.tile - 1);
  const int log_plane = __popc(w.tile * h.tile - 1);
  task.after.ForEachAddend<T>([&](const T* tensor) {
#pragma unroll 1
    for (int i = threadIdx.x % kWarpSize; i < d.tile << log_plane;
         i += kWarpSize) {
      const int z = job.first[0] + (i >> log_plane);
      const int y = job.first[1] + (i >> log_width & (h.tile - 1));
      const int x = job.first[2] + (i & (w.tile - 1));
      if (z >= d.target || y >= h.target || x >= w.target) continue;
      const int position =
          ((job.sample * d.target + z) * h.target + y) * w.target + x;
#pragma unroll 1
      for (int c = first_column; c < end; c += kLineChannels) {
        Prefetch(tensor + int64_t{position} * task.channels + c);
      }
    }
  });
}

template <typename T>
__device__ __forceinline__ void LoadBoxes(const Task& task, Ring ring) {
  const int piece_pixels = task.box_pixels / task.box_pieces;
  const int piece_bytes = piece_pixels * task.row_bytes;
  for (int index = blockIdx.x; index < task.jobs; index += gridDim.x) {
    const Job job(task, index);
    job.ForEachBox(task, [&](int /*box*/, const int(&corner)[3]) {
#pragma unroll 1
      for (int b = 0; b < task.block_count; ++b) {
        const Task::Block block = task.blocks[b];
        FillStage(ring, [&] {
#pragma unroll 1
          for (int i = 0; i < task.box_pieces; ++i) {
            const int x = corner[2] + i * piece_pixels * task.axes[2].stride;
            CopyBox(ring.stage() + i * piece_bytes, task.maps[block.part],
                    {block.channel, x, corner[1], corner[0], job.sample},
                    piece_bytes, ring.barrier(kLoaded));
          }
        });
      }
    });
    PrefetchAddends<T>(task, job);
    __syncwarp();
  }
}

__device__ __forceinline__ void LoadWeights(const Task& task, Ring ring) {
  const int step_bytes = 2 * kStepDepth * task.tile_columns;
  const int boxes =
      task.axes[0].boxes * task.axes[1].boxes * task.axes[2].boxes;
  for (int index = blockIdx.x; index < task.jobs; index += gridDim.x) {
    const Job job(task, index);
    job.ForEachBox(task, [&](int box, const int(&/*corner*/)[3]) {
      int offset =
          (job.column_tile * boxes + box) * task.box_steps * step_bytes;
#pragma unroll 1
      for (int b = 0; b < task.block_count; ++b) {
#pragma unroll 1
        for (int left = task.box_taps << task.blocks[b].log_steps; left > 0;
             left -= task.stage_steps) {
          const int bytes = std::min(left, task.stage_steps) * step_bytes;
          FillStage(ring, [&] {
            CopyBulk(SharedPointer(ring.stage()), task.packed_weights + offset,
                     bytes, ring.barrier(kLoaded));
          });
          offset += bytes;
        }
      }
    });
    if (task.resident) return;
  }
}

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LOADERS_H_
