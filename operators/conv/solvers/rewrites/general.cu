#include <algorithm>
#include <string_view>
#include <vector>

#include "core/cuda/launch.h"
#include "core/cuda/warp.h"
#include "operators/conv/floor.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/rewrites/general.h"
#include "operators/conv/solvers/rewrites/steps_pass.h"
#include "operators/conv/stepped_copy.h"

namespace portafilter {
namespace {

// The configuration that leaves all that follows the convolution to its kernel.
constexpr std::string_view kOnlyInput = "input";

template <typename Real>
struct CopyElement {
  __device__ void operator()(int64_t index) const {
    copy.CopyElement<Real>(index);
  }

  SteppedCopy copy;
};

// A block sums one channel of one sample.
__global__ void SumPlanes(TensorView image, TensorView correlated,
                          TensorView statistics) {
  const Layout& layout = image.layout();
  const int64_t plane = blockIdx.x;
  double sum = 0;
  double products = 0;
  for (int64_t at = threadIdx.x; at < layout.positions; at += blockDim.x) {
    const int64_t index =
        layout.Index(plane / layout.channels, plane % layout.channels, at);
    const auto value = image.Get<double>(index);
    sum += value;
    products += value * correlated.Get<double>(index);
  }
  sum = SumOverBlock(sum);
  products = SumOverBlock(products);
  if (threadIdx.x != 0) return;
  statistics.Set(2 * plane, sum);
  statistics.Set(2 * plane + 1, products);
}

bool FinishesOutput(const ConvProblem& problem) {
  return HasSteps(problem.after) || problem.statistics;
}

bool MayPrepareOnlyInput(const ConvProblem& problem) {
  return problem.prepares_input() && FinishesOutput(problem) &&
         SuitsStepsPass(problem, Opposite(problem.writes));
}

class GeneralPlan {
 public:
  GeneralPlan(const ConvProblem& problem, bool only_input)
      : problem_(problem),
        plain_(problem.Plain()),
        inner_(only_input ? problem.WithPreparedInput() : plain_),
        finishes_(FinishesOutput(problem) && !only_input),
        quick_input_(SuitsStepsPass(problem, Opposite(problem.writes))),
        quick_output_(SuitsStepsPass(problem, problem.writes)) {
    for (const ConvTensor tensor : plain_.tensors()) {
      const TensorView view = problem.ViewOf(tensor);
      if (!view.is_dense() || view.type() != plain_.type ||
          IsPrepared(tensor)) {
        copies_.push_back({tensor, layout_.Add(plain_.ViewOf(tensor).bytes())});
      }
    }
  }

  StatusOr<ConvPlan> Build(InnerPlanner& planner) {
    PF_ASSIGN_OR_RETURN(plan_, planner.Plan(inner_, layout_.bytes()));
    const size_t to_finish =
        finishes_ && quick_output_ ? WorkspaceToFinishOutput(problem_) : 0;
    ConvPlan whole = {
        layout_.bytes() + std::max(plan_.workspace_bytes, to_finish), *this};
    if (!Copies(ConvTensor::kW) && !Copies(ConvTensor::kBias)) {
      whole.packed_bytes = plan_.packed_bytes;
      whole.pack = plan_.pack;
    }
    return whole;
  }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    ConvBuffers staged = buffers;
    for (const auto& [tensor, offset] : copies_) {
      std::byte* const place = launch.workspace + offset;
      staged.Set(tensor, place);
      if (!problem_.Reads(tensor)) continue;
      PF_RETURN_IF_ERROR(CopyIn(tensor, buffers, place, launch.stream));
    }
    ConvLaunch inner = launch.After(layout_.bytes());
    inner.packed = launch.packed;
    PF_RETURN_IF_ERROR(plan_.run(staged, inner));
    if (finishes_ && quick_output_) {
      return FinishOutput(problem_, buffers, inner.workspace, launch.stream);
    }
    return CopyOut(buffers, staged, launch.stream);
  }

 private:
  struct Slot {
    ConvTensor tensor;
    size_t offset;
  };

  bool IsPrepared(ConvTensor tensor) const {
    return problem_.prepares_input() && tensor == problem_.input();
  }

  bool Copies(ConvTensor tensor) const {
    return std::ranges::count(copies_, tensor, &Slot::tensor) > 0;
  }

  TensorView Given(ConvTensor tensor, const ConvBuffers& buffers) const {
    return problem_.ViewOf(tensor).At(buffers.at(tensor));
  }

  Status Run(const SteppedCopy& copy, Stream stream) const {
    const int64_t count = copy.from.size();
    return plain_.type == DataType::kFloat64
               ? LaunchForEachIndex(count, stream, CopyElement<double>{copy})
               : LaunchForEachIndex(count, stream, CopyElement<float>{copy});
  }

  Status CopyIn(ConvTensor tensor, const ConvBuffers& buffers, void* place,
                Stream stream) const {
    if (!IsPrepared(tensor)) {
      return Run({Given(tensor, buffers), plain_.ViewOf(tensor).At(place)},
                 stream);
    }
    if (quick_input_) return PrepareInput(problem_, buffers, place, stream);
    for (const InputPart& part : problem_.input_parts()) {
      PF_RETURN_IF_ERROR(
          Run(SteppedCopy::Before(problem_, buffers, part, place), stream));
    }
    return OkStatus();
  }

  Status CopyOut(const ConvBuffers& buffers, const ConvBuffers& staged,
                 Stream stream) const {
    using enum ConvTensor;
    if (Copies(kOut) || (finishes_ && HasSteps(problem_.after))) {
      PF_RETURN_IF_ERROR(
          Run(SteppedCopy::After(problem_, buffers, staged.out), stream));
    }
    for (const ConvTensor tensor : {kDw, kDb}) {
      if (!Copies(tensor)) continue;
      PF_RETURN_IF_ERROR(Run(
          {plain_.ViewOf(tensor).At(staged.at(tensor)), Given(tensor, buffers)},
          stream));
    }
    if (!finishes_ || !problem_.statistics) return OkStatus();
    constexpr int64_t kValuesOfWarp = 8 * kWarpSize;
    const TensorView out = Given(kOut, buffers);
    const TensorView statistics = Given(kStatistics, buffers);
    const int64_t warps = std::clamp<int64_t>(
        out.layout().positions / kValuesOfWarp, 1, kWarpSize);
    return Launch(SumPlanes,
                  {static_cast<unsigned>(statistics.size() / 2),
                   static_cast<unsigned>(warps * kWarpSize)},
                  stream, out, Given(problem_.correlated(), buffers),
                  statistics);
  }

  ConvProblem problem_;
  ConvProblem plain_;
  ConvProblem inner_;
  bool finishes_;
  bool quick_input_;
  bool quick_output_;
  WorkspaceLayout layout_;
  std::vector<Slot> copies_;
  ConvPlan plan_;
};

class General final : public ConvSolver {
 public:
  General()
      : ConvSolver("general", Role::kAdapter,
                   feature::kPlain | feature::kFusions | feature::kMixedTypes |
                       feature::kStrides) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (problem.statistics &&
        problem.ViewOf(ConvTensor::kStatistics).size() > INT32_MAX) {
      return Unsupported("it has over 2^31 statistics");
    }
    return problem.is_plain() ? Unsupported("the problem is plain")
                              : OkStatus();
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    std::vector<Candidate> candidates(1);
    if (MayPrepareOnlyInput(request.problem)) {
      candidates.push_back({std::string(kOnlyInput)});
    }
    for (Candidate& candidate : candidates) {
      candidate.least_microseconds =
          MicrosecondsToMove(WorkOf(request, candidate.config)->bytes) +
          FloorMicroseconds(request.problem.Plain());
    }
    return candidates;
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& config) const override {
    const ConvProblem& problem = request.problem;
    const Side read = Opposite(problem.writes);
    const bool prepares = problem.prepares_input();
    const bool finishes = FinishesOutput(problem) && config != kOnlyInput;
    if ((!prepares && !finishes) ||
        (prepares && !SuitsStepsPass(problem, read)) ||
        (finishes && !SuitsStepsPass(problem, problem.writes))) {
      return Work{.kernel = "any_copy",
                  .bytes = 2 * LeastBytes(problem),
                  .launches = 2};
    }
    Work work = {.kernel = "steps", .launches = 0};
    if (prepares) {
      work.bytes = BytesOf(problem, 2 * problem.size(read));
      work.launches = static_cast<double>(problem.input_parts().size());
    }
    if (finishes) {
      const int64_t passes =
          (HasSteps(problem.after) ? 2 : 1) + problem.images_read_after();
      work.bytes += BytesOf(problem, passes * problem.size(problem.writes));
      work.launches += problem.statistics ? 2 : 1;
    }
    return work;
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& inner) const override {
    if (!config.empty() &&
        (config != kOnlyInput || !MayPrepareOnlyInput(request.problem))) {
      return Unsupported("it has no configuration '", config, "' here");
    }
    return GeneralPlan(request.problem, !config.empty()).Build(inner);
  }
};

}  // namespace

const ConvSolver& GeneralSolver() {
  static const auto* const solver = new General;
  return *solver;
}

}  // namespace portafilter
