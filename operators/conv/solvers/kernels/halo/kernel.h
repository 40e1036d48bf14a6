// A block is four warpgroups: one loads, one transforms, and two multiply.
#ifndef PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_KERNEL_H_
#define PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_KERNEL_H_

#include <utility>

#include "operators/conv/solvers/kernels/halo/epilogue.h"
#include "operators/conv/solvers/kernels/halo/kernels.h"
#include "operators/conv/solvers/kernels/halo/loaders.h"
#include "operators/conv/solvers/kernels/halo/prologue.h"

namespace portafilter::halo {

template <typename T, int kShapeIndex>
class Multiplier {
 public:
  __device__ __forceinline__ Multiplier(const Task& task,
                                        const SharedLayout& shared,
                                        int warpgroup)
      : task_(task),
        shared_(shared),
        warpgroup_(warpgroup),
        inputs_(shared.inputs()),
        weights_(shared.weights()) {}

  __device__ __forceinline__ void Run() {
    int count = 0;
    for (int index = blockIdx.x; index < task_.jobs;
         index += gridDim.x, ++count) {
      const int boxes = task_.splits ? Job(task_, index).BoxCount(task_) : 1;
      if (!task_.cooperative && count % 2 != warpgroup_) {
        inputs_.Skip(boxes * task_.block_count);
        weights_.Skip(boxes * task_.weight_stages_of_box);
        continue;
      }
      const Job job(task_, index);
      const TileEpilogue<T, kShapeIndex> epilogue(task_, job, shared_,
                                                  warpgroup_);
      Sums sums;
      epilogue.Start(sums);
      // Turns keep the tensor cores busy during the other's epilogue, and a
      // warpgroup from being a whole lap ahead in a ring.
      if (!task_.cooperative && count > 0) {
        WaitForPhase(shared_.turn(warpgroup_), (count - 1) / 2 % 2);
      }
      if (task_.resident) weights_.Rewind();
      Multiply(boxes, sums);
      epilogue.Finish(sums);
    }
  }

 private:
  using Sums = FragmentSums<T, kShapeIndex>;
  static constexpr int kFragments = Sums::kFragments;
  static constexpr int kVectorsBytes = Sums::kVectorsBytes;

  // Stages are released once the products that read them have finished.
  __device__ __forceinline__ void ReleaseSpent() {
    ArriveIf(LeadsWarp() && spent_input_ != 0, spent_input_);
    ArriveIf(LeadsWarp() && spent_weights_ != 0, spent_weights_);
    spent_input_ = spent_weights_ = 0;
  }

  __device__ __forceinline__ void Multiply(int boxes, Sums& sums) {
    const StageEvent ready = task_.before.empty() ? kLoaded : kTransformed;
    const int line_bytes = (task_.form == Form::kSquare
                                ? task_.line_step * task_.axes[2].box.value()
                                : kFragmentSide) *
                           task_.row_bytes;
    int fragments[kFragments];
#pragma unroll
    for (int m = 0; m < kFragments; ++m) {
      fragments[m] =
          task_.fragment_offsets[(task_.cooperative ? warpgroup_ * kFragments
                                                    : 0) +
                                 m];
    }
    int block = 0;
    int left = boxes * task_.block_count;
    // The assembler lets products overlap only if no path goes round them.
    sums.Begin();
#pragma unroll 1
    do {
      const int log_steps = task_.blocks[block].log_steps;
      const int steps = task_.box_stacks << log_steps;
      const uint64_t rows =
          SwizzledRows(inputs_.stage(), task_.row_bytes, line_bytes);
      int step = 0;
      int offset = 0;
      inputs_.WaitUntil(ready);
#pragma unroll 1
      do {
        const int end = std::min(step + task_.stage_steps, steps);
        uint64_t columns = HalvedOperand(weights_.stage(), kVectorsBytes);
        weights_.WaitUntil(kLoaded);
#pragma unroll 1
        do {
          const uint64_t own_rows = Advanced(rows, offset);
          offset = task_.step_offsets[log_steps][step + 1];
          sums.Add(own_rows, columns, fragments);
          ReleaseSpent();
          columns = Advanced(columns, 4 * kVectorsBytes / 16);
        } while (++step < end);
        if (!task_.resident) spent_weights_ = weights_.barrier(kSpent);
        weights_.Advance();
      } while (step < steps);
      spent_input_ = inputs_.barrier(kSpent);
      inputs_.Advance();
      if (++block == task_.block_count) block = 0;
    } while (--left > 0);
    ArriveIf(LeadsWarp() && !task_.cooperative, shared_.turn(1 - warpgroup_));
    sums.End();
    ReleaseSpent();
  }

  const Task& task_;
  const SharedLayout& shared_;
  int warpgroup_;
  BoxRing inputs_, weights_;
  uint32_t spent_input_ = 0;  // Barriers, or none.
  uint32_t spent_weights_ = 0;
};

template <typename T, int kShapeIndex>
__global__ void __launch_bounds__(kThreads, 1)
    HaloKernel(const __grid_constant__ Task task) {
  LetLaterKernelStart();
  const SharedLayout shared(task);
  const int warp = UniformWarp();
  const int warpgroup = warp / kWarpsInGroup;
  if (threadIdx.x == 0) PrefetchTensorMap(task.maps[0]);
  WaitForEarlierKernel();
  if (warpgroup == 0) {
    LowerRegisterLimit<32>();
    if (warp == 0) LoadBoxes(task, shared.inputs());
    if (warp == 1) LoadWeights(task, shared.weights());
  } else if (warpgroup == 1) {
    LowerRegisterLimit<80>();
    if (!task.before.empty()) TransformBoxes<T>(task, shared.inputs());
  } else {
    RaiseRegisterLimit<200>();
    Multiplier<T, kShapeIndex>(task, shared, warpgroup - 2).Run();
  }
}

template <typename T>
Kernel KernelFor(int shape_index) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    const Kernel kernels[] = {HaloKernel<T, kIndex>...};
    return kernels[shape_index];
  }
  (std::make_index_sequence<kSumShapes.size()>());
}

}  // namespace portafilter::halo

#endif  // PORTAFILTER_OPERATORS_CONV_SOLVERS_KERNELS_HALO_KERNEL_H_
