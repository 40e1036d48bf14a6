#include <algorithm>
#include <numeric>
#include <optional>

#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/common/workspace_layout.h"
#include "operators/conv/solvers/rewrites/batch_split.h"
#include "operators/conv/solvers/rewrites/widened_parts.h"

namespace portafilter {
namespace {

constexpr std::string_view kName = "batch_split";

// Whether adding up its parts' own results would be a sum in 16 bits.
bool RoundsParts(const ConvProblem& problem) {
  return SizeOf(problem.type) == 2 &&
         (problem.wgrad || problem.has_bias_gradient());
}

// The problem for that many samples, wherever in the batch they are.
ConvProblem PartOf(ConvProblem problem, int64_t samples, int64_t step) {
  problem.geometry.batch = step;
  for (const Side side : {Side::kX, Side::kY}) {
    problem.alignment = static_cast<int>(std::gcd<int64_t, int64_t>(
        problem.alignment, problem.size(side) * SizeOf(problem.type)));
  }
  problem.geometry.batch = samples;
  problem.accumulate = false;
  return problem;
}

class BatchSplitPlan {
 public:
  BatchSplitPlan(const ConvProblem& problem, int64_t step)
      : problem_(problem),
        step_(step),
        dw_count_(problem.wgrad ? problem.geometry.w_size() : 0),
        db_count_(problem.has_bias_gradient()
                      ? problem.layout(problem.sums).channels
                      : 0),
        // db follows dW in one array, and stays aligned.
        db_start_(RoundUp(dw_count_, kMaxAlignment)) {
    const size_t bytes = (db_start_ + db_count_) * SizeOf(problem.type);
    part_ = layout_.Add(bytes);
    sums_ = layout_.Add(bytes);
  }

  // Returns the whole workspace.
  StatusOr<size_t> PlanParts(InnerPlanner& inner, size_t limit) {
    PF_ASSIGN_OR_RETURN(
        whole_,
        inner.PlanRepeated(PartOf(problem_, step_, step_), layout_.bytes(),
                           problem_.geometry.batch / step_));
    if (const int64_t rest = problem_.geometry.batch % step_; rest > 0) {
      PF_ASSIGN_OR_RETURN(
          last_, inner.Plan(PartOf(problem_, rest, step_), layout_.bytes()));
    }
    const size_t inner_bytes =
        std::max(whole_.workspace_bytes, last_.workspace_bytes);
    WorkspaceLayout with_filter = layout_;
    const size_t packed = with_filter.Add(whole_.packed_bytes);
    if (whole_.pack && with_filter.bytes() + inner_bytes <= limit) {
      layout_ = with_filter;
      packed_ = packed;
    }
    return layout_.bytes() + inner_bytes;
  }

  Status operator()(const ConvBuffers& buffers,
                    const ConvLaunch& launch) const {
    return DispatchFloat(
        problem_.type, [&]<typename T>(T) { return Run<T>(buffers, launch); });
  }

 private:
  template <typename T>
  Status Run(const ConvBuffers& buffers, const ConvLaunch& launch) const {
    const int64_t batch = problem_.geometry.batch;
    T* const part = reinterpret_cast<T*>(launch.workspace + part_);
    T* const sums = reinterpret_cast<T*>(launch.workspace + sums_);
    const ConvLaunch of_last = launch.After(layout_.bytes());
    ConvLaunch of_whole = of_last;
    if (packed_) {
      of_whole.packed = launch.workspace + *packed_;
      PF_RETURN_IF_ERROR(
          whole_.pack(buffers, launch.workspace + *packed_, launch.stream));
    }
    ConvProblem adding = {.type = problem_.type};
    for (int64_t first = 0; first < batch; first += step_) {
      const auto advance = [&](const void* tensor, Side side) {
        const int64_t offset = problem_.size(side) / batch * first;
        return tensor == nullptr ? nullptr
                                 : static_cast<const T*>(tensor) + offset;
      };
      const ConvBuffers samples = {
          .x = advance(buffers.x, Side::kX),
          .w = buffers.w,
          .y = advance(buffers.y, Side::kY),
          .bias = buffers.bias,
          .residual = advance(buffers.residual, problem_.writes),
          .out = const_cast<T*>(advance(buffers.out, problem_.writes)),
          .dw = part,
          .db = part + db_start_};
      PF_RETURN_IF_ERROR(first + step_ <= batch ? whole_.run(samples, of_whole)
                                                : last_.run(samples, of_last));
      PF_RETURN_IF_ERROR(ReducePartials(
          adding, part, 1, 0, db_start_ + db_count_, sums, launch.stream));
      adding.accumulate = true;
    }
    ConvProblem already_scaled = problem_;
    already_scaled.scale = 1;
    PF_RETURN_IF_ERROR(ReducePartials(already_scaled, sums, 1, 0, dw_count_,
                                      buffers.dw, launch.stream));
    return ReducePartials(already_scaled, sums + db_start_, 1, 0, db_count_,
                          buffers.db, launch.stream);
  }

  ConvProblem problem_;
  int64_t step_;
  int64_t dw_count_;
  int64_t db_count_;
  int64_t db_start_;
  WorkspaceLayout layout_;
  size_t part_ = 0;
  size_t sums_ = 0;
  std::optional<size_t> packed_;  // The filter, once for all whole parts.
  ConvPlan whole_;
  ConvPlan last_;
};

// The fast plans that need much workspace hold a copy of X and of Y. This is
// how many samples' copies fit in `bytes`, evened out over the parts; 0 if not
// one.
int64_t SamplesThatFit(const ConvProblem& problem, size_t bytes) {
  // For the filter's copies and partial sums.
  constexpr size_t kFilterCopies = 6;
  const ConvGeometry& g = problem.geometry;
  const size_t element = SizeOf(problem.type);
  const size_t for_filter =
      (problem.wgrad ? kFilterCopies : 2) * g.w_size() * element;
  const size_t room = bytes - bytes / (problem.wgrad ? 16 : 64);
  if (room <= for_filter) return 0;
  const auto most = static_cast<int64_t>(std::min<size_t>(
      g.batch,
      (room - for_filter) / ((g.x_size() + g.y_size()) / g.batch * element)));
  if (most == 0) return 0;
  // A divisor of the batch needs one plan, not two.
  for (int64_t samples = most; 4 * samples > 3 * most; --samples) {
    if (g.batch % samples == 0) return samples;
  }
  return CeilDiv(g.batch, CeilDiv(g.batch, most));
}

// cuDNN's fast engines index with 32 bits. Evened out over the parts; 0 if one
// sample is too large.
int64_t SamplesBelow2To31(const ConvProblem& problem) {
  const ConvGeometry& g = problem.geometry;
  const int64_t most = INT32_MAX / (std::max(g.x_size(), g.y_size()) / g.batch);
  return most == 0 ? 0 : CeilDiv(g.batch, CeilDiv(g.batch, most));
}

StatusOr<Candidate> ChoosePart(const ConvRequest& request) {
  const int64_t batch = request.problem.geometry.batch;
  const int64_t fitting =
      SamplesThatFit(request.problem, request.policy.effective_limit());
  const int64_t indexable = SamplesBelow2To31(request.problem);
  if (fitting > 0 && fitting < batch) {
    return Candidate{std::to_string(fitting)};
  }
  if (indexable > 0 && indexable < batch) {
    return Candidate{std::to_string(indexable)};
  }
  if (request.policy.solver != kName) {
    return Unsupported("no smaller batch would fit the workspace better");
  }
  return Candidate{std::to_string(CeilDiv(batch, 2))};
}

class BatchSplit final : public ConvSolver {
 public:
  BatchSplit() : ConvSolver(kName, Role::kBatchSplit, feature::kPlain) {}

  Status CheckClass(const ConvRequest& request) const override {
    const ConvProblem& problem = request.problem;
    if (!problem.has_data_pass() && !problem.wgrad) {
      return Unsupported("there is no convolution pass");
    }
    if (RoundsParts(problem) && problem.pass_count() > 1) {
      return Unsupported("in 16 bits it takes one pass at a time");
    }
    return problem.geometry.batch > 1 ? OkStatus()
                                      : Unsupported("there is one sample");
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    PF_ASSIGN_OR_RETURN(Candidate candidate, ChoosePart(request));
    if (RoundsParts(request.problem)) {
      const auto widened = WidenedPartsThatFit(
          request.problem, request.policy.effective_limit());
      if (!widened) return Unsupported("no float32 part fits the workspace");
      candidate.config = *widened;
    }
    return std::vector<Candidate>{std::move(candidate)};
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    // A copy in float32 reads each value and writes twice its bytes.
    return Work{"copy", RoundsParts(problem) ? 3 * LeastBytes(problem) : 0};
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& config,
                           InnerPlanner& inner) const override {
    if (RoundsParts(request.problem)) {
      return PlanWidenedParts(request.problem, config, inner);
    }
    const int64_t step = ParseInt(config).value_or(0);
    if (step < 1 || step >= request.problem.geometry.batch) {
      return InvalidArgument("'", config, "' is no part of the batch");
    }
    BatchSplitPlan plan(request.problem, step);
    PF_ASSIGN_OR_RETURN(
        const size_t bytes,
        plan.PlanParts(inner, request.policy.effective_limit()));
    return ConvPlan{bytes, plan};
  }
};

}  // namespace

const ConvSolver& BatchSplitSolver() {
  static const auto* const solver = new BatchSplit;
  return *solver;
}

}  // namespace portafilter
