// The warps that fill the rings.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LOADERS_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_LOADERS_H_

#include "operators/conv/solvers/kernels/halo/rings.h"

namespace portafilter::halo {

__device__ __forceinline__ void LoadBoxes(const Task& task, BoxRing ring) {
  const int piece_pixels = task.box_pixels / task.box_pieces;
  const int piece_bytes = piece_pixels * task.row_bytes;
  for (int index = blockIdx.x; index < task.jobs; index += gridDim.x) {
    const Job job(task, index);
    job.ForEachBox(task, [&](int /*box*/, const int(&corner)[3]) {
      int frames = task.frame_parts - 1;  // The part that has them.
      while (frames > 0 && task.parts[frames].first_frame > corner[0]) --frames;
      const int z = corner[0] - task.parts[frames].first_frame;
#pragma unroll 1
      for (int b = 0; b < task.block_count; ++b) {
        const Task::Block block = task.blocks[b];
        ring.Fill([&] {
#pragma unroll 1
          for (int i = 0; i < task.box_pieces; ++i) {
            const int x = corner[2] + i * piece_pixels * task.axes[2].stride;
            CopyBox(ring.stage() + i * piece_bytes,
                    task.maps[frames + block.part],
                    {block.channel, x, corner[1], z, job.sample}, piece_bytes,
                    ring.barrier(kLoaded));
          }
        });
      }
    });
  }
}

__device__ __forceinline__ void LoadWeights(const Task& task, BoxRing ring) {
  const int step_bytes = task.step_bytes;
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
        for (int left = task.box_stacks << task.blocks[b].log_steps; left > 0;
             left -= task.stage_steps) {
          const int bytes = std::min(left, task.stage_steps) * step_bytes;
          ring.Fill([&] {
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
