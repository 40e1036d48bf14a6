#include "core/cuda/launch.h"
#include "operators/conv/solvers/common/packed.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/epilogue.h"

namespace portafilter {
namespace {

// Finishes the N consecutive values of one vector, whatever the order: they may
// belong to one channel or to several.
template <typename T, int N>
struct FinishVector {
  __device__ void operator()(int64_t vector) const {
    using Vector = Packed<T, N>;
    const int64_t index = first + vector * N;
    Vector packed = Vector::Load(out + index);
    Accumulator<T> values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = packed[i];
    if (residual != nullptr) {
      packed = Vector::Load(residual + index);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] += packed[i];
    }
    if (bias != nullptr) AddBias(index, values);
    ActivateAll(activation, values);
#pragma unroll
    for (int i = 0; i < N; ++i) packed[i] = T(values[i]);
    packed.Store(out + index);
  }

  __device__ void AddBias(int64_t index, Accumulator<T> (&values)[N]) const {
    if (run == 1 && channels % N == 0) {
      const auto packed = Packed<T, N>::Load(bias + index % channels);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] += packed[i];
      return;
    }
    const int64_t runs = index / run;
    int64_t left = run - (index - runs * run);
    int64_t channel = runs % channels;
    Accumulator<T> value = bias[channel];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (left-- == 0) {
        left = run - 1;
        channel = channel + 1 == channels ? 0 : channel + 1;
        value = bias[channel];
      }
      values[i] += value;
    }
  }

  int64_t first;
  int64_t channels;
  int64_t run;  // How many consecutive values share a channel.
  Activation activation;
  const T* bias;
  const T* residual;
  T* out;
};

template <typename T, int N>
Status FinishRange(const ConvProblem& problem, const ConvBuffers& buffers,
                   int64_t first, int64_t end, Stream stream) {
  const Layout layout = problem.layout(problem.writes);
  return LaunchForEachIndex(
      (end - first) / N, stream,
      FinishVector<T, N>{
          first, layout.channels, layout.channel_stride(), problem.activation,
          static_cast<const T*>(problem.bias ? buffers.bias : nullptr),
          static_cast<const T*>(problem.residual ? buffers.residual : nullptr),
          static_cast<T*>(buffers.out)});
}

template <typename T>
Status Finish(const ConvProblem& problem, const ConvBuffers& buffers,
              Stream stream) {
  constexpr int kWidth = kPerVector<T>;
  if (problem.bias || problem.residual || IsPointwise(problem.activation)) {
    const int64_t size = problem.size(problem.writes);
    const int64_t wide =
        problem.alignment == kMaxAlignment ? size - size % kWidth : 0;
    PF_RETURN_IF_ERROR(
        FinishRange<T, kWidth>(problem, buffers, 0, wide, stream));
    PF_RETURN_IF_ERROR(FinishRange<T, 1>(problem, buffers, wide, size, stream));
  }
  return NormalizeOutput(problem, buffers.out, stream);
}

class Epilogue final : public SingleCandidateSolver {
 public:
  Epilogue() : SingleCandidateSolver("epilogue", Role::kAdapter) {}

  Status CheckApplicable(const ConvRequest& request) const override {
    return request.problem.has_epilogue()
               ? OkStatus()
               : Unsupported("there is no bias, residual or activation");
  }

  StatusOr<ConvPlan> Build(const ConvRequest& request,
                           const std::string& /*config*/,
                           InnerPlanner& inner) const override {
    const ConvProblem& problem = request.problem;
    PF_ASSIGN_OR_RETURN(ConvPlan bare,
                        inner.Plan(problem.WithoutEpilogue(), 0));
    return ConvPlan{
        bare.workspace_bytes,
        [problem, bare](const ConvBuffers& buffers, const ConvLaunch& launch) {
          PF_RETURN_IF_ERROR(bare.run(buffers, launch));
          return DispatchFloat(problem.type, [&]<typename T>(T) {
            return Finish<T>(problem, buffers, launch.stream);
          });
        }};
  }
};

}  // namespace

const ConvSolver& EpilogueSolver() {
  static const auto* const solver = new Epilogue;
  return *solver;
}

}  // namespace portafilter
