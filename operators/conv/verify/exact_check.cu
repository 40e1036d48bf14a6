#include <algorithm>
#include <iomanip>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/floor.h"
#include "operators/conv/verify/exact_check.h"
#include "operators/conv/verify/exact_kernels.h"

namespace portafilter {

using enum ConvTensor;
using exact::Mismatch;
using exact::Tables;

// One run of a plan: its inputs beforehand, and its results afterwards.
class ExactCheck::Round {
 public:
  enum Kind { kPlain, kNegated, kNanFilter };

  Round(const ExactCheck& check, Kind kind)
      : problem_(check.request_.problem),
        policy_(check.request_.policy),
        buffers_(check.tensors_.buffers()),
        context_(check.context_),
        tables_(problem_, check.tables_.get()),
        filter_is_nan_(kind == kNanFilter) {
    if (kind == kNegated) tables_.reference.data = data().Negated();
  }

  Status Fill() const {
    for (const InputPart& part : problem_.input_parts()) {
      if (part.tensor < JoinedInput(0)) continue;
      PF_RETURN_IF_ERROR(FillImage(Opposite(problem_.writes), part));
    }
    for (const ConvTensor tensor : problem_.tensors()) {
      if (tensor == kX || tensor == kY) {
        PF_RETURN_IF_ERROR(
            FillImage(tensor == kX ? Side::kX : Side::kY, {tensor}));
      } else if (tensor < JoinedInput(0) && problem_.Reads(tensor)) {
        PF_RETURN_IF_ERROR(ForEach(
            View(tensor).size(),
            exact::FillOther{data(), tensor, filter_is_nan_, View(tensor)}));
      }
    }
    return OkStatus();
  }

  Status Compare() const {
    const DeviceRuntime& runtime = RuntimeOf(context_.device);
    PF_RETURN_IF_ERROR(
        runtime.FillBytes(tables_.mismatch, 0, tables_.bytes, context_.stream));
    std::vector<ConvTensor> results = problem_.tensors();
    std::erase_if(results, [](ConvTensor tensor) { return !IsResult(tensor); });
    for (const ConvTensor result : results) PF_RETURN_IF_ERROR(Queue(result));
    for (const ConvTensor result : results)
      PF_RETURN_IF_ERROR(QueueGaps(result));
    Mismatch wrong;
    PF_RETURN_IF_ERROR(
        runtime.Copy(&wrong, tables_.mismatch, sizeof(wrong), context_.stream));
    PF_RETURN_IF_ERROR(runtime.Synchronize(context_.stream));
    if (wrong.found == 0) return OkStatus();
    if (wrong.index == Mismatch::kBetweenElements) {
      return InternalError("it wrote between the elements of ",
                           Describe(wrong.tensor));
    }
    if (filter_is_nan_) return Unsupported("its activation hides a NaN");
    return InternalError("value ", wrong.index, " of ", Describe(wrong.tensor),
                         " is ", std::setprecision(9), wrong.actual, ", not ",
                         wrong.expected);
  }

 private:
  const ExactData& data() const { return tables_.reference.data; }

  template <typename Body>
  Status ForEach(int64_t count, const Body& body) const {
    return LaunchForEachIndex(count, context_.stream, body);
  }

  TensorView View(ConvTensor tensor) const {
    return problem_.ViewOf(tensor).At(buffers_.at(tensor));
  }

  Status FillImage(Side side, const InputPart& part) const {
    const ChunkGrid grid(problem_, side);
    return ForEach(grid.count(), exact::FillImage{data(), grid, side,
                                                  View(part.tensor), part});
  }

  Status Queue(ConvTensor result) const {
    if (result == kStatistics) return QueueStatistics();
    if (result == kOut &&
        (HasSteps(problem_.before) || HasSteps(problem_.after))) {
      return QueueSteppedOutput();
    }
    return DispatchFloat(View(result).type(), [&]<typename T>(T) {
      if (result == kOut) return QueueOutput<T>();
      return result == kDw ? QueueFilterGradient<T>() : QueueBiasGradient<T>();
    });
  }

  Status QueueGaps(ConvTensor result) const {
    const TensorView view = View(result);
    if (view.is_dense()) return OkStatus();
    PF_RETURN_IF_ERROR(ForEach(
        view.size(),
        exact::PoisonElements{view, static_cast<int>(SizeOf(view.type()))}));
    return ForEach(view.bytes(),
                   exact::FindStrayByte{
                       result, static_cast<const unsigned char*>(view.data()),
                       tables_.mismatch});
  }

  Status QueueStatistics() const {
    const TensorView statistics = View(kStatistics);
    if (filter_is_nan_) return OkStatus();
    const exact::SumOutput sum = {View(kOut), View(problem_.correlated()),
                                  tables_.output_sums};
    PF_RETURN_IF_ERROR(ForEach(sum.count(), sum));
    return ForEach(statistics.size(),
                   exact::CompareStatistics{
                       sum, statistics, exact::RoundoffOf(statistics.type()),
                       tables_.mismatch});
  }

  double OutputTolerance() const {
    return SumTolerance(problem_, policy_, problem_.fprop() ? kFprop : kDgrad,
                        data().data_terms(), data().output_rms());
  }

  Status QueueSteppedOutput() const {
    const exact::SteppedReference reference(
        tables_.reference, policy_, OutputTolerance(), tables_.stepped_terms,
        tables_.log_sums, View(TensorOf(problem_.writes)));
    PF_RETURN_IF_ERROR(ForEach(exact::SteppedReference::TableSize(problem_),
                               exact::FillSteppedTable{reference}));
    if (!IsPointwise(problem_.activation)) {
      PF_RETURN_IF_ERROR(
          ForEach(ChunkGrid(problem_, problem_.writes).positions(),
                  exact::FillSteppedLogSums{reference}));
    }
    const TensorView out = View(kOut);
    return ForEach(out.size(),
                   exact::CompareSteppedOutput{
                       reference, out, exact::RoundoffOf(out.type()),
                       filter_is_nan_, tables_.mismatch});
  }

  template <typename T>
  Status QueueOutput() const {
    const ChunkGrid grid(problem_, problem_.writes);
    PF_RETURN_IF_ERROR(
        ForEach(kChunkChannels * tables_.reference.table_chunks(),
                FillFoldedFilter{tables_.reference}));
    if (!IsPointwise(problem_.activation)) {
      PF_RETURN_IF_ERROR(
          ForEach(grid.positions(), exact::FillLogSums<T>{tables_, grid}));
    }
    return ForEach(grid.count(), exact::CompareOutput<T>{
                                     tables_,
                                     grid,
                                     {problem_.activation, OutputTolerance()},
                                     filter_is_nan_,
                                     View(kOut)});
  }

  // A scale may be applied to each part of a sum, and round it.
  template <typename T>
  AllowedResults<T> AllowedGradients(double rms, double tolerance) const {
    if (problem_.scale == 1) return {Activation::kIdentity, tolerance};
    const double scale = std::abs(problem_.scale);
    const double prior = problem_.accumulate ? rms : 0;
    return {Activation::kIdentity,
            scale * tolerance +
                4 * AllowedResults<T>::kRelativeError * (scale * rms + prior)};
  }

  template <typename T>
  Status QueueFilterGradient() const {
    const SumOverPositions<true> sum(tables_.reference);
    PF_RETURN_IF_ERROR(ForEach(sum.count(), sum));
    const double rms = data().gradient_rms();
    const double tolerance =
        SumTolerance(problem_, policy_, kWgrad, data().gradient_terms(), rms);
    return ForEach(
        problem_.geometry.w_size(),
        exact::CompareGradient<T>{
            tables_, kDw, AllowedGradients<T>(rms, tolerance), View(kDw)});
  }

  template <typename T>
  Status QueueBiasGradient() const {
    const SumOverPositions<false> sum(tables_.reference);
    PF_RETURN_IF_ERROR(ForEach(sum.count(), sum));
    // No value of X or Y is over 2.
    const double rms = 2 * std::sqrt(static_cast<double>(
                               ChunkGrid(problem_, problem_.sums).positions()));
    return ForEach(problem_.layout(problem_.sums).channels,
                   exact::CompareGradient<T>{
                       tables_, kDb, AllowedGradients<T>(rms, 0), View(kDb)});
  }

  const ConvProblem& problem_;
  const ConvPolicy& policy_;
  const ConvBuffers& buffers_;
  Context context_;
  Tables tables_;
  bool filter_is_nan_;
};

StatusOr<ExactCheck> ExactCheck::Create(const Context& context,
                                        const ConvRequest& request) {
  PF_ASSIGN_OR_RETURN(ProblemTensors tensors,
                      ProblemTensors::Allocate(context, request.problem));
  ExactCheck check(context, request, std::move(tensors));
  PF_ASSIGN_OR_RETURN(check.tables_,
                      RuntimeOf(context.device)
                          .Allocate(context.device.index,
                                    Tables(request.problem, nullptr).bytes));
  // Fails here, rather than for each plan, if this GPU cannot load our kernels.
  const Tables tables(request.problem, check.tables_.get());
  PF_RETURN_IF_ERROR(LaunchForEachIndex(
      1, context.stream,
      exact::FillOther{tables.reference.data, kBias, false,
                       TensorView().At(check.tables_.get())}));
  return check;
}

// Exactly the plan's size, so that the guard follows its last byte.
Status ExactCheck::FitWorkspace(const ConvPlan& plan) {
  if (workspace_ && workspace_->Resize(plan.workspace_bytes)) return OkStatus();
  workspace_.reset();
  PF_ASSIGN_OR_RETURN(
      workspace_, GuardedBuffer::Create(context_, "the workspace",
                                        plan.workspace_bytes, kMaxAlignment));
  return OkStatus();
}

Status ExactCheck::Reserve(const ConvPlan& plan) {
  return workspace_ && workspace_->bytes() >= plan.workspace_bytes
             ? OkStatus()
             : FitWorkspace(plan);
}

Status ExactCheck::Run(const ConvPlan& plan, const std::byte* packed) const {
  return plan.run(tensors_.buffers(), {context_.stream, request_.cudnn,
                                       workspace_->data(), packed});
}

StatusOr<const std::byte*> ExactCheck::Pack(const ConvPlan& plan) {
  if (!plan.pack || !KeepsPackedFilter(request_.problem, plan.packed_bytes)) {
    packed_.reset();
    return static_cast<const std::byte*>(nullptr);
  }
  if (!packed_ || !packed_->Resize(plan.packed_bytes)) {
    packed_.reset();
    PF_ASSIGN_OR_RETURN(
        packed_, GuardedBuffer::Create(context_, "the packed filter",
                                       plan.packed_bytes, kMaxAlignment));
  }
  PF_RETURN_IF_ERROR(packed_->Poison());
  PF_RETURN_IF_ERROR(
      plan.pack(tensors_.buffers(), packed_->data(), context_.stream));
  return static_cast<const std::byte*>(packed_->data());
}

Status ExactCheck::VerifyRounds(const ConvPlan& plan) {
  const ConvProblem& problem = request_.problem;
  std::vector<Round::Kind> kinds = {Round::kPlain};
  if (problem.activation != Activation::kIdentity ||
      std::ranges::count(problem.after, ConvStep::kActivate, &ConvStep::kind) >
          0) {
    // The usual maximum of a NaN and zero is zero.
    kinds.push_back(Round::kNanFilter);
    // What a ReLU hides in the first round shows in this one. The last round
    // also leaves numbers in the tensors, for timing.
    kinds.push_back(Round::kNegated);
  }
  PF_RETURN_IF_ERROR(FitWorkspace(plan));
  for (const Round::Kind kind : kinds) {
    const Round round(*this, kind);
    PF_RETURN_IF_ERROR(workspace_->Poison());
    PF_RETURN_IF_ERROR(tensors_.Poison());
    PF_RETURN_IF_ERROR(round.Fill());
    PF_ASSIGN_OR_RETURN(const std::byte* packed, Pack(plan));
    PF_RETURN_IF_ERROR(Run(plan, packed));
    if (packed_) PF_RETURN_IF_ERROR(packed_->CheckGuards());
    PF_RETURN_IF_ERROR(round.Compare());
  }
  PF_RETURN_IF_ERROR(workspace_->CheckGuards());
  return tensors_.CheckGuards();
}

Status ExactCheck::Verify(const ConvPlan& plan) {
  const Status verdict = VerifyRounds(plan);
  if (verdict.ok()) return verdict;
  const Status alive = RuntimeOf(context_.device).Synchronize(context_.stream);
  return alive.ok() ? verdict : Unavailable("the GPU failed: ", verdict);
}

}  // namespace portafilter
