// Chooses tiles for a Product, and launches its kernel.
#include <algorithm>
#include <bit>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/kernels/patches/product.h"
#include "operators/conv/solvers/kernels/patches/product_kernel.h"

namespace portafilter::patches {
namespace {

struct Tiling {
  int rows(int factor) const {
    return factor == 0 ? 16 * strips * warps_down : kWarpColumns * warps_across;
  }
  int threads() const { return warps_down * warps_across * kWarpSize; }

  int strips, warps_down, warps_across;
  int slots = 3;
  bool resident = false;  // W stays in shared memory.
};

template <typename T>
class Planner {
 public:
  Planner(const ConvRequest& request, const Product& product,
          const Tiling& tiling)
      : problem_(request.problem), product_(product), tiling_(tiling) {
    LayOutSharedMemory();
    const int most = tiling.strips == 4 ? MostThreads(4) / tiling.threads()
                                        : LeastBlocks(tiling.strips);
    const int blocks = request.gpu.multiprocessors *
                       ResidentBlocks(request.gpu, shape_.shared_bytes, most);
    DescribeOutput();
    ShareOut(blocks, request.policy.effective_limit());
  }

  bool fits() const { return shape_.grid.x > 0; }

  ConvPlan Plan() const {
    return {parts_ * PartBytes(),
            [*this](const ConvBuffers& buffers, const ConvLaunch& launch) {
              return Run(buffers, launch);
            }};
  }

 private:
  void LayOutSharedMemory() {
    task_.stages = CeilDiv(product_.factors[0].columns.size, kStageDepth<T>);
    task_.slots = tiling_.slots;
    task_.warp_shift = std::countr_zero<unsigned>(tiling_.warps_across);
    int64_t values = 0;
    for (int i = 0; i < 2; ++i) {
      const Matrix& matrix = product_.factors[i];
      Factor<T>& factor = task_.factors[i];
      factor = Factor<T>(matrix, problem_.alignment, tiling_.rows(i),
                         tiling_.threads());
      factor.resident = tiling_.resident && matrix.tensor == Side::kNone;
    }
    const auto room = [&](int i) {
      return task_.factors[i].resident ? 0 : task_.factors[i].slot_values;
    };
    task_.staging = room(0) > room(1) ? 0 : 1;
    task_.factors[task_.staging].slot_values =
        std::max<int>(room(task_.staging),
                      tiling_.threads() / kWarpSize * kStripBytes / sizeof(T));
    for (Factor<T>& factor : task_.factors) {
      factor.first_slot = static_cast<int>(values);
      values += int64_t{factor.slot_values} *
                (factor.resident ? task_.stages : task_.slots);
    }
    task_.first_table = static_cast<int>(values);
    shape_.block = tiling_.threads();
    shape_.shared_bytes =
        values * sizeof(T) + sizeof(int) * kTables * tiling_.threads();
  }

  void DescribeOutput() {
    const Matrix& out = product_.out;
    task_.output = {{Indexer(out.rows), Indexer(out.columns)},
                    static_cast<int>(out.group_stride),
                    std::countr_zero<unsigned>(product_.interleaved),
                    problem_.wgrad ? product_.out_vector >= kPerVector<float>
                                   : product_.out_vector >= kPerVector<T> &&
                                         problem_.alignment == kMaxAlignment};
    task_.part_stride = problem_.geometry.w_size();
    task_.biased = product_.biased;
    task_.bias_index = Indexer(product_.bias_index);
    task_.bias_group_stride = product_.bias_group_stride;
    task_.bias_turns = Divisor(TilesAlong(1 - product_.biased));
    task_.bias_part_stride = static_cast<int>(BiasSize() * product_.bias_taps);
  }

  // Tiles that share the larger factor follow one another, so that it is read
  // from the L2 cache. A gradient's depth is cut until every block has work.
  void ShareOut(int64_t blocks, size_t workspace_limit) {
    task_.fast_factor = product_.factors[0].tensor == Side::kNone ? 0 : 1;
    const int64_t fast = TilesAlong(task_.fast_factor);
    const int64_t slow = TilesAlong(1 - task_.fast_factor);
    const int64_t groups = problem_.geometry.groups;
    int64_t parts = 1;
    if (problem_.wgrad) {
      parts =
          std::clamp<int64_t>(std::min<size_t>(blocks / (fast * slow * groups),
                                               workspace_limit / PartBytes()),
                              1, task_.stages);
    }
    task_.part_stages = CeilDiv(task_.stages, parts);
    parts_ = CeilDiv(task_.stages, task_.part_stages);
    task_.fast_tiles = Divisor(fast);
    task_.slow_tiles = Divisor(slow);
    task_.groups = Divisor(groups);
    task_.tiles = static_cast<int>(fast * slow * groups * parts_);
    if (tiling_.resident) blocks -= blocks % (fast * groups);
    shape_.grid = std::min<int64_t>(blocks, task_.tiles);
  }

  int64_t TilesAlong(int factor) const {
    return CeilDiv(product_.factors[factor].rows.size, tiling_.rows(factor));
  }
  int64_t BiasSize() const {
    return problem_.geometry.groups * product_.bias_group_stride;
  }
  // Of the workspace, for each part of the depth.
  size_t PartBytes() const {
    if (!problem_.wgrad) return 0;
    const int64_t sums =
        problem_.has_bias_gradient()
            ? int64_t{task_.bias_turns.value()} * task_.bias_part_stride
            : 0;
    return (task_.part_stride + sums) * sizeof(float);
  }

  Status Run(const ConvBuffers& buffers, const ConvLaunch& launch) const {
    Task<T> task = task_;
    for (int i = 0; i < 2; ++i) {
      const Side tensor = product_.factors[i].tensor;
      task.factors[i].data = static_cast<const T*>(
          tensor == Side::kNone ? buffers.w : buffers.side(tensor));
    }
    task.epilogue = {problem_, buffers};
    if (problem_.wgrad) {
      task.partials = reinterpret_cast<float*>(launch.workspace);
    }
    if (problem_.has_bias_gradient()) {
      task.bias_partials = task.partials + parts_ * task.part_stride;
    }
    void (*const kernels[])(Task<T>) = {
        ProductKernel<T, 1>, ProductKernel<T, 2>, ProductKernel<T, 4>};
    PF_RETURN_IF_ERROR(
        LaunchEarly(kernels[tiling_.strips / 2], shape_, launch.stream, task));
    if (!problem_.wgrad) return OkStatus();
    return ReduceGradients(
        problem_, {task.partials, parts_, task.part_stride},
        {task.bias_partials,
         parts_ * task.bias_turns.value() * product_.bias_taps, BiasSize()},
        buffers, launch.stream);
  }

  ConvProblem problem_;
  Product product_;
  Tiling tiling_;
  Task<T> task_ = {};
  LaunchShape shape_;
  int64_t parts_ = 1;
};

// Shapes of tiles, by how much they load and compute for this product.
std::vector<Tiling> RankedShapes(const Product& product) {
  std::vector<Tiling> shapes = {{4, 2, 2}, {2, 2, 2}, {2, 4, 1},
                                {1, 2, 2}, {4, 2, 4}, {4, 4, 2}};
  const auto cost = [&](const Tiling& tiling) {
    const double rows = tiling.rows(0);
    const double columns = tiling.rows(1);
    // A block that has a multiprocessor to itself idles while it stores.
    const double idling = tiling.threads() > 128 ? 1.2 : 1;
    return (rows * columns + 64 * (rows + columns)) * idling *
           CeilDiv(product.out.rows.size, tiling.rows(0)) *
           CeilDiv(product.out.columns.size, tiling.rows(1));
  };
  std::stable_sort(
      shapes.begin(), shapes.end(),
      [&](const Tiling& a, const Tiling& b) { return cost(a) < cost(b); });
  return shapes;
}

}  // namespace

std::vector<NamedPlan> ProductPlans(const ConvRequest& request,
                                    const Product& product) {
  std::vector<NamedPlan> plans;
  DispatchWordType(request.problem.type, [&]<typename T>(T) {
    const auto add = [&](Tiling tiling, int slots, bool resident) {
      if (resident && request.problem.wgrad) return false;
      tiling.slots = slots;
      tiling.resident = resident;
      const Planner<T> planner(request, product, tiling);
      if (!planner.fits()) return false;
      plans.push_back({StrCat(tiling.rows(0), "x", tiling.rows(1), "s", slots,
                              resident ? "r" : ""),
                       planner.Plan()});
      return true;
    };
    const std::vector<Tiling> shapes = RankedShapes(product);
    for (int rank = 0; rank < 3; ++rank) {
      add(shapes[rank], 3, false);
      if (!add(shapes[rank], 2, true)) add(shapes[rank], 2, false);
    }
    add(shapes[0], 3, true);
  });
  return plans;
}

}  // namespace portafilter::patches
