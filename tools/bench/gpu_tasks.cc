#include "tools/bench/gpu_tasks.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/cuda/stream.h"
#include "core/median.h"
#include "operators/conv/gpu_conv.h"
#include "operators/conv/verify/gpu_lab.h"
#include "operators/conv/verify/problem_tensors.h"
#include "operators/conv/verify/sampled_reference.h"

namespace portafilter {
namespace {

// X rotates through copies, so that it does not stay in the L2 cache.
constexpr int64_t kRotationBytes = 200'000'000;
constexpr int64_t kLeastCopies = 2;
constexpr int64_t kMostCopies = 16;
constexpr int64_t kLeastCalls = 4;
constexpr int kWarmReplays = 2;
constexpr int kTimedReplays = 7;

// Calls body(context) with the device current and a stream of its own.
template <typename Result, typename Body>
StatusOr<Result> WithStream(Device device, const Body& body) {
  std::optional<Result> result;
  PF_RETURN_IF_ERROR(OnDevice(device, [&]() -> Status {
    PF_ASSIGN_OR_RETURN(const auto stream, CreateStream());
    PF_ASSIGN_OR_RETURN(result, body(Context{device, stream.get()}));
    return OkStatus();
  }));
  return *std::move(result);
}

StatusOr<double> MedianReplay(cudaGraphExec_t graph, Stream stream) {
  PF_ASSIGN_OR_RETURN(const TimingEvent start, TimingEvent::Create());
  PF_ASSIGN_OR_RETURN(const TimingEvent end, TimingEvent::Create());
  std::vector<double> times;
  for (int replay = -kWarmReplays; replay < kTimedReplays; ++replay) {
    PF_RETURN_IF_ERROR(start.Record(stream));
    PF_RETURN_IF_ERROR(PF_CUDA(cudaGraphLaunch, graph, stream));
    PF_RETURN_IF_ERROR(end.Record(stream));
    PF_ASSIGN_OR_RETURN(const double time, end.MicrosecondsSince(start));
    if (replay >= 0) times.push_back(time);
  }
  return Median(times);
}

StatusOr<Measurement> Measure(const Context& context, const ConvTask& task) {
  const ConvProblem& problem = task.problem;
  GpuConv conv(task.policy);
  PF_ASSIGN_OR_RETURN(const auto selection, conv.Prepare(context, problem));

  const int64_t input_bytes =
      problem.size(task.transposed ? Side::kY : Side::kX) *
      SizeOf(problem.type);
  const int64_t copies = std::clamp(CeilDiv(kRotationBytes, input_bytes),
                                    kLeastCopies, kMostCopies);
  std::vector<ProblemTensors> sets;
  for (int64_t seed = 1; seed <= copies; ++seed) {
    PF_ASSIGN_OR_RETURN(ProblemTensors set,
                        ProblemTensors::Create(context, problem, seed));
    sets.push_back(std::move(set));
  }
  // Every call writes to the same place, as under a caching allocator.
  const auto buffers_of = [&](int64_t call) {
    ConvBuffers buffers = sets[call % copies].buffers();
    buffers.out = sets[0].buffers().out;
    buffers.dw = sets[0].buffers().dw;
    buffers.db = sets[0].buffers().db;
    return buffers;
  };
  const int64_t calls = std::max(kLeastCalls, copies);
  const auto capture = [&](int64_t first) {
    return CaptureGraph(context.stream, [&] {
      for (int64_t call = first; call < calls; ++call) {
        PF_RETURN_IF_ERROR(conv.Run(context, problem, buffers_of(call)));
      }
      return OkStatus();
    });
  };
  PF_RETURN_IF_ERROR(conv.Run(context, problem, buffers_of(0)));
  PF_ASSIGN_OR_RETURN(auto graph, capture(0));
  PF_ASSIGN_OR_RETURN(const double time,
                      MedianReplay(graph.get(), context.stream));

  // The timed graph itself is checked, unless its calls add up.
  if (problem.accumulate) {
    PF_ASSIGN_OR_RETURN(graph, capture(calls - 1));
  }
  PF_RETURN_IF_ERROR(sets[0].ResetResults());
  PF_ASSIGN_OR_RETURN(
      const SampledReference reference,
      SampledReference::Create(context, problem, buffers_of(calls - 1)));
  PF_RETURN_IF_ERROR(PF_CUDA(cudaGraphLaunch, graph.get(), context.stream));
  const StatusOr<double> error = reference.Check(task.policy);
  PF_RETURN_IF_ERROR((error.ok() ? sets[0].CheckGuards() : error.status())
                         .WithContext("wrong result from ", selection->choice));
  return Measurement{time / static_cast<double>(calls), selection->choice,
                     selection->plan.workspace_bytes, *error};
}

}  // namespace

StatusOr<Measurement> MeasureTask(Device device, const ConvTask& task) {
  return WithStream<Measurement>(
      device, [&](const Context& context) { return Measure(context, task); });
}

StatusOr<Selection> SelectForTask(Device device, const ConvTask& task) {
  return WithStream<Selection>(
      device, [&](const Context& context) -> StatusOr<Selection> {
        PF_ASSIGN_OR_RETURN(
            const auto selection,
            GpuConv(task.policy).Prepare(context, task.problem));
        return *selection;
      });
}

StatusOr<Explanation> ExplainTask(Device device, const ConvTask& task,
                                  const SearchObserver& observer) {
  return WithStream<Explanation>(
      device, [&](const Context& context) -> StatusOr<Explanation> {
        PF_ASSIGN_OR_RETURN(
            ConvRequest request,
            GpuConv(task.policy).RequestFor(context, task.problem));
        GpuLab lab(context);
        PF_ASSIGN_OR_RETURN(const ChosenPlan fastest,
                            GpuSelector().Explain(request, lab, observer));
        request.policy = request.policy.For(request.problem);
        request.policy.search = false;
        PF_ASSIGN_OR_RETURN(const ChosenPlan by_rule,
                            GpuSelector().planner().ByRule(request));
        return Explanation{by_rule.choice, fastest.choice};
      });
}

}  // namespace portafilter
