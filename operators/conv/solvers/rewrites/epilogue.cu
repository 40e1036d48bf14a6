#include "core/cuda/launch.h"
#include "operators/conv/floor.h"
#include "operators/conv/solvers/common/epilogue.h"
#include "operators/conv/solvers/common/results.h"
#include "operators/conv/solvers/rewrites/epilogue.h"

namespace portafilter {
namespace {

// Finishes the N consecutive values of one vector, whatever the order: they may
// belong to one channel or to several.
template <typename T, int N>
struct FinishVector {
  __device__ void operator()(int64_t vector) const {
    const VectorAt location = {first + vector * N};
    Accumulator<T> values[N];
    location.Load(epilogue.out<T>(), values);
    if (epilogue.has_bias()) AddBias(location.index, values);
    epilogue.Finish<T>(values, location);
  }

  __device__ void AddBias(int64_t index, Accumulator<T> (&values)[N]) const {
    if (run == 1 && channels % N == 0) {
      const auto packed = epilogue.Biases<T, N>(index % channels);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] += packed[i];
      return;
    }
    const int64_t runs = index / run;
    int64_t left = run - (index - runs * run);
    int64_t channel = runs % channels;
    Accumulator<T> value = epilogue.Bias<T>(channel);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (left-- == 0) {
        left = run - 1;
        channel = channel + 1 == channels ? 0 : channel + 1;
        value = epilogue.Bias<T>(channel);
      }
      values[i] += value;
    }
  }

  int64_t first;
  int64_t channels;
  int64_t run;  // How many consecutive values share a channel.
  Epilogue epilogue;
};

template <typename T, int N>
Status FinishRange(const ConvProblem& problem, const ConvBuffers& buffers,
                   int64_t first, int64_t end, Stream stream) {
  const Layout layout = problem.layout(problem.writes);
  return LaunchForEachIndex(
      (end - first) / N, stream,
      FinishVector<T, N>{
          first, layout.channels, layout.channel_stride(), {problem, buffers}});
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

class SeparateEpilogue final : public ConvSolver {
 public:
  SeparateEpilogue()
      : ConvSolver("epilogue", Role::kAdapter, feature::kPlain) {}

  Status CheckClass(const ConvRequest& request) const override {
    return request.problem.has_epilogue()
               ? OkStatus()
               : Unsupported("there is no bias, residual or activation");
  }

  StatusOr<std::vector<Candidate>> Candidates(
      const ConvRequest& request) const override {
    // The L2 cache may still hold the last of the result.
    const double bytes = WorkOf(request, "")->bytes -
                         static_cast<double>(request.gpu.l2_cache_bytes);
    return std::vector<Candidate>{
        {.least_microseconds =
             FloorMicroseconds(request.problem.WithoutEpilogue()) +
             MicrosecondsToMove(std::max(bytes, 0.0))}};
  }

  std::optional<Work> WorkOf(const ConvRequest& request,
                             const std::string& /*config*/) const override {
    const ConvProblem& problem = request.problem;
    return Work{"epilogue", BytesOf(problem, (problem.residual ? 3 : 2) *
                                                 problem.size(problem.writes))};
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
        },
        bare.packed_bytes, bare.pack};
  }
};

}  // namespace

const ConvSolver& EpilogueSolver() {
  static const auto* const solver = new SeparateEpilogue;
  return *solver;
}

}  // namespace portafilter
