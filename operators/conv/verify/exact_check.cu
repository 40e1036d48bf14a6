#include <array>
#include <iomanip>
#include <vector>

#include "core/cuda/launch.h"
#include "operators/conv/verify/allowed_results.h"
#include "operators/conv/verify/exact_check.h"
#include "operators/conv/verify/exact_reference.h"

namespace portafilter {
namespace {

enum Result { kOut, kDw, kDb };
constexpr std::array kResultNames = {"the output", "dW", "db"};

// One of the wrong values, if there are any.
struct Mismatch {
  __device__ void Report(Result where, int64_t at, double is, double should) {
    if (found != 0 || atomicAdd(&found, 1) != 0) return;
    result = where;
    index = at;
    actual = is;
    expected = should;
  }

  int found;
  Result result;
  int64_t index;
  double actual, expected;
};

// In one block of memory, which starts as zeros.
struct Tables {
  Tables(const ConvProblem& problem, void* memory)
      : reference{problem, ExactData(problem)} {
    const auto take = [&]<typename Entry>(Entry*& table, int64_t count) {
      table =
          reinterpret_cast<Entry*>(reinterpret_cast<uintptr_t>(memory) + bytes);
      bytes += RoundUp(count * sizeof(Entry), kMaxAlignment);
    };
    take(mismatch, 1);
    take(reference.folded_filter,
         problem.has_data_pass() ? reference.table_chunks() : 0);
    take(reference.correlation, problem.wgrad ? reference.table_chunks() : 0);
    take(reference.channel_sums, ChunkGrid(problem, problem.sums).chunks());
    take(log_sums, IsPointwise(problem.activation)
                       ? 0
                       : ChunkGrid(problem, problem.writes).positions());
  }

  ExactReference reference;
  Mismatch* mismatch;
  double* log_sums;  // Of a softmax, by position.
  size_t bytes = 0;
};

template <typename T>
struct FillImage {
  __device__ void operator()(int64_t index) const {
    const ChunkGrid::Place place = grid.Locate(index);
    const Chunk values = data.Image(
        side, place.sample * grid.layout().positions + place.position,
        place.chunk);
    grid.ForEachChannel(place, [&](int i, int64_t /*channel*/, int64_t at) {
      image[at] = T(values[i] * ExactData::kImageUnit);
    });
  }

  ExactData data;
  ChunkGrid grid;
  Side side;
  T* image;
};

template <typename T>
struct FillFilter {
  __device__ void operator()(int64_t index) const {
    filter[index] = T(is_nan ? NAN : data.Filter(index) * data.filter_unit());
  }

  ExactData data;
  bool is_nan;
  T* filter;
};

template <typename T>
struct FillAddend {
  __device__ void operator()(int64_t index) const {
    values[index] = data.AddendAt<T>(which, index);
  }

  ExactData data;
  ExactData::Addend which;
  T* values;
};

// Calls body(index in memory, sum, bias, residual, whether the sum has terms)
// for each value of a chunk of the output.
template <typename T, typename Body>
__device__ void ForEachOutput(const ExactReference& reference,
                              const ChunkGrid& grid,
                              const ChunkGrid::Place& place, const Body& body) {
  using Real = Accumulator<T>;
  const ExactData& data = reference.data;
  const auto addend = [&](bool wanted, ExactData::Addend which, int64_t at) {
    return wanted ? static_cast<Real>(data.AddendAt<T>(which, at)) : Real{0};
  };
  Chunk sums;
  const bool has_terms = reference.Convolve(place, sums);
  grid.ForEachChannel(place, [&](int i, int64_t channel, int64_t at) {
    body(at, static_cast<Real>(sums[i]) * data.output_unit(),
         addend(reference.problem.bias, ExactData::kBias, channel),
         addend(reference.problem.residual, ExactData::kResidual, at),
         has_terms);
  });
}

template <typename T>
struct FillLogSums {
  __device__ void operator()(int64_t position) const {
    const int64_t plane = grid.layout().positions;
    double total = 0;
    for (int64_t chunk = 0; chunk < grid.chunks(); ++chunk) {
      ForEachOutput<T>(tables.reference, grid,
                       {position / plane, position % plane, chunk},
                       [&](int64_t /*at*/, auto sum, auto bias, auto residual,
                           bool /*has_terms*/) {
                         total += std::exp(sum + bias + residual);
                       });
    }
    tables.log_sums[position] = std::log(total);
  }

  Tables tables;
  ChunkGrid grid;
};

template <typename T>
struct CompareOutput {
  using Real = Accumulator<T>;

  __device__ void operator()(int64_t index) const {
    const ChunkGrid::Place place = grid.Locate(index);
    const bool pointwise = IsPointwise(tables.reference.problem.activation);
    const auto log_sum = static_cast<Real>(
        pointwise ? 0
                  : tables.log_sums[place.sample * grid.layout().positions +
                                    place.position]);
    ForEachOutput<T>(
        tables.reference, grid, place,
        [&](int64_t at, Real sum, Real bias, Real residual, bool has_terms) {
          const Real actual = out[at];
          const Real argument = sum + bias + residual;
          if (filter_is_nan ? !has_terms || std::isnan(actual)
              : pointwise
                  ? allowed.Has(actual, sum, bias, residual)
                  : allowed.HasNormalized(actual, sum, argument, log_sum)) {
            return;
          }
          tables.mismatch->Report(
              kOut, at, actual,
              allowed.Round(allowed.Ideal(argument, log_sum)));
        });
  }

  Tables tables;
  ChunkGrid grid;
  AllowedResults<T> allowed;
  bool filter_is_nan;
  const T* out;
};

template <typename T>
struct CompareGradient {
  using Real = Accumulator<T>;

  __device__ void operator()(int64_t index) const {
    constexpr Real kUnit = ExactData::kImageUnit;
    const ExactReference& reference = tables.reference;
    const Real sum =
        reference.problem.scale *
        (result == kDw ? reference.FilterGradient(index) * kUnit * kUnit
                       : reference.channel_sums[index / kChunkChannels]
                                               [index % kChunkChannels] *
                             kUnit);
    const Real prior =
        reference.problem.accumulate
            ? static_cast<Real>(reference.data.AddendAt<T>(
                  result == kDw ? ExactData::kPriorDw : ExactData::kPriorDb,
                  index))
            : Real{0};
    if (allowed.Has(gradient[index], sum, prior, 0)) return;
    tables.mismatch->Report(result, index, gradient[index],
                            allowed.Round(sum + prior));
  }

  Tables tables;
  Result result;
  AllowedResults<T> allowed;
  const T* gradient;
};

}  // namespace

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

  template <typename T>
  Status Fill() const {
    const auto writable = [](const void* tensor) {
      return static_cast<T*>(const_cast<void*>(tensor));
    };
    for (const Side side : {Side::kX, Side::kY}) {
      if (buffers_.side(side) == nullptr) continue;
      const ChunkGrid grid(problem_, side);
      PF_RETURN_IF_ERROR(ForEach(
          grid.count(),
          FillImage<T>{data(), grid, side, writable(buffers_.side(side))}));
    }
    const int64_t weights = problem_.geometry.w_size();
    PF_RETURN_IF_ERROR(
        ForEach(problem_.has_data_pass() ? weights : 0,
                FillFilter<T>{data(), filter_is_nan_, writable(buffers_.w)}));
    const auto fill = [&](ExactData::Addend which, const void* tensor,
                          int64_t size) {
      return ForEach(tensor == nullptr ? 0 : size,
                     FillAddend<T>{data(), which, writable(tensor)});
    };
    PF_RETURN_IF_ERROR(fill(ExactData::kBias, buffers_.bias,
                            problem_.layout(problem_.writes).channels));
    PF_RETURN_IF_ERROR(fill(ExactData::kResidual, buffers_.residual,
                            problem_.size(problem_.writes)));
    if (!problem_.accumulate) return OkStatus();
    PF_RETURN_IF_ERROR(fill(ExactData::kPriorDw, buffers_.dw, weights));
    return fill(ExactData::kPriorDb, buffers_.db,
                problem_.layout(problem_.sums).channels);
  }

  template <typename T>
  Status Compare() const {
    const DeviceRuntime& runtime = RuntimeOf(context_.device);
    PF_RETURN_IF_ERROR(
        runtime.FillBytes(tables_.mismatch, 0, tables_.bytes, context_.stream));
    if (problem_.has_data_pass()) PF_RETURN_IF_ERROR(QueueOutput<T>());
    if (problem_.wgrad) PF_RETURN_IF_ERROR(QueueFilterGradient<T>());
    if (problem_.has_bias_gradient())
      PF_RETURN_IF_ERROR(QueueBiasGradient<T>());
    Mismatch wrong;
    PF_RETURN_IF_ERROR(
        runtime.Copy(&wrong, tables_.mismatch, sizeof(wrong), context_.stream));
    PF_RETURN_IF_ERROR(runtime.Synchronize(context_.stream));
    if (wrong.found == 0) return OkStatus();
    if (filter_is_nan_) return Unsupported("its activation hides a NaN");
    return InternalError(
        "value ", wrong.index, " of ", kResultNames[wrong.result], " is ",
        std::setprecision(9), wrong.actual, ", not ", wrong.expected);
  }

 private:
  const ExactData& data() const { return tables_.reference.data; }

  template <typename Body>
  Status ForEach(int64_t count, const Body& body) const {
    return LaunchForEachIndex(count, context_.stream, body);
  }

  template <typename T>
  Status QueueOutput() const {
    const ChunkGrid grid(problem_, problem_.writes);
    PF_RETURN_IF_ERROR(
        ForEach(kChunkChannels * tables_.reference.table_chunks(),
                FillFoldedFilter{tables_.reference}));
    if (!IsPointwise(problem_.activation)) {
      PF_RETURN_IF_ERROR(
          ForEach(grid.positions(), FillLogSums<T>{tables_, grid}));
    }
    const double tolerance =
        SumTolerance(problem_, policy_, problem_.fprop() ? kFprop : kDgrad,
                     data().data_terms(), data().output_rms());
    return ForEach(grid.count(),
                   CompareOutput<T>{tables_,
                                    grid,
                                    {problem_.activation, tolerance},
                                    filter_is_nan_,
                                    static_cast<const T*>(buffers_.out)});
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
        CompareGradient<T>{tables_, kDw, AllowedGradients<T>(rms, tolerance),
                           static_cast<const T*>(buffers_.dw)});
  }

  template <typename T>
  Status QueueBiasGradient() const {
    const SumOverPositions<false> sum(tables_.reference);
    PF_RETURN_IF_ERROR(ForEach(sum.count(), sum));
    // No value of X or Y is over 2.
    const double rms = 2 * std::sqrt(static_cast<double>(
                               ChunkGrid(problem_, problem_.sums).positions()));
    return ForEach(problem_.layout(problem_.sums).channels,
                   CompareGradient<T>{tables_, kDb, AllowedGradients<T>(rms, 0),
                                      static_cast<const T*>(buffers_.db)});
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
      FillAddend<float>{tables.reference.data, ExactData::kBias,
                        static_cast<float*>(check.tables_.get())}));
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

Status ExactCheck::Run(const ConvPlan& plan) const {
  return plan.run(tensors_.buffers(),
                  {context_.stream, request_.cudnn, workspace_->data()});
}

Status ExactCheck::VerifyRounds(const ConvPlan& plan) {
  const Activation activation = request_.problem.activation;
  std::vector<Round::Kind> kinds = {Round::kPlain};
  if (activation != Activation::kIdentity) {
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
    PF_RETURN_IF_ERROR(
        DispatchFloat(request_.problem.type, [&]<typename T>(T) -> Status {
          PF_RETURN_IF_ERROR(round.Fill<T>());
          PF_RETURN_IF_ERROR(Run(plan));
          return round.Compare<T>();
        }));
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
