#include <chrono>
#include <functional>
#include <vector>

#include "core/cuda/stream.h"
#include "core/median.h"
#include "core/operator_instance.h"
#include "operators/conv/gpu_conv.h"
#include "operators/conv/verify/problem_tensors.h"
#include "proto/net.pb.h"
#include "tools/bench/gpu_tasks.h"

namespace portafilter {
namespace {

// A burst is short enough that the driver's queue never fills. The two kinds of
// call take turns, so that a drift of the host's speed meets both.
constexpr int kBursts = 15;
constexpr int kCallsInBurst = 7;

using Call = std::function<Status()>;

// Appends the host's time for each of that many calls.
Status TimeBurst(int calls, Stream stream, const Call& call,
                 std::vector<double>& times) {
  using Clock = std::chrono::steady_clock;
  for (int i = 0; i < calls; ++i) {
    const Clock::time_point start = Clock::now();
    PF_RETURN_IF_ERROR(call());
    times.push_back(
        std::chrono::duration<double, std::micro>(Clock::now() - start)
            .count());
  }
  return PF_CUDA(cudaStreamSynchronize, stream);
}

// Selects and runs the task with one more sample, which loads the libraries and
// kernels, and sizes the workspace.
Status WarmUp(const Context& context, const ConvTask& task) {
  ConvProblem other = task.problem;
  ++other.geometry.batch;
  PF_ASSIGN_OR_RETURN(const ProblemTensors tensors,
                      ProblemTensors::Create(context, other, 0));
  PF_RETURN_IF_ERROR(
      GpuConv(task.policy).Run(context, other, tensors.buffers()));
  return PF_CUDA(cudaStreamSynchronize, context.stream);
}

// Runs the task's plan with nothing around it.
StatusOr<Call> BareLaunch(const Context& context, const ConvTask& task) {
  GpuConv conv(task.policy);
  PF_ASSIGN_OR_RETURN(const auto selection,
                      conv.Prepare(context, task.problem));
  PF_ASSIGN_OR_RETURN(const ConvRequest request,
                      conv.RequestFor(context, task.problem));
  PF_ASSIGN_OR_RETURN(const ProblemTensors tensors,
                      ProblemTensors::Create(context, task.problem, 0));
  PF_ASSIGN_OR_RETURN(
      const GuardedBuffer workspace,
      GuardedBuffer::Create(context, "the workspace",
                            selection->plan.workspace_bytes, kMaxAlignment));
  return Call([=] {
    return selection->plan.run(
        tensors.buffers(), {context.stream, request.cudnn, workspace.data()});
  });
}

Status TimeOperator(const Registry& registry, const Context& context,
                    const ConvTask& task, HostTimes& times) {
  PF_ASSIGN_OR_RETURN(
      OperatorInstance instance,
      OperatorInstance::Create(registry, task.def, context.device));
  PF_ASSIGN_OR_RETURN(const Schema* schema,
                      registry.FindSchema(task.def->type()));
  PF_ASSIGN_OR_RETURN(const Arguments args, CheckDefinition(*schema, task.def));
  PF_ASSIGN_OR_RETURN(TensorSpecs specs,
                      InferOutputs(*schema, args, task.inputs));
  specs.insert(specs.begin(), task.inputs.begin(), task.inputs.end());
  std::vector<Tensor> tensors(specs.size());
  std::vector<const Tensor*> inputs;
  std::vector<Tensor*> outputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    PF_RETURN_IF_ERROR(
        tensors[i].Resize(specs[i].type, specs[i].shape, context.device));
    if (i < task.inputs.size()) {
      inputs.push_back(&tensors[i]);
    } else {
      outputs.push_back(&tensors[i]);
    }
  }
  const Call run = [&] {
    return instance.Run(inputs, outputs, context.stream);
  };
  std::vector<double> first;
  PF_RETURN_IF_ERROR(TimeBurst(1, context.stream, run, first));
  PF_ASSIGN_OR_RETURN(const Call launch, BareLaunch(context, task));
  std::vector<double> cached;
  std::vector<double> bare;
  for (int burst = 0; burst < kBursts; ++burst) {
    PF_RETURN_IF_ERROR(TimeBurst(kCallsInBurst, context.stream, launch, bare));
    PF_RETURN_IF_ERROR(TimeBurst(kCallsInBurst, context.stream, run, cached));
  }
  times.first_call = first[0];
  times.cached_call = Median(cached);
  times.bare_launch = Median(bare);
  return OkStatus();
}

}  // namespace

StatusOr<HostTimes> MeasureHostTimes(const Registry& registry, Device device,
                                     const ConvTask& task) {
  if (task.def == nullptr) return InvalidArgument("the task has no operator");
  HostTimes times;
  PF_RETURN_IF_ERROR(OnDevice(device, [&]() -> Status {
    PF_ASSIGN_OR_RETURN(const auto stream, CreateStream());
    const Context context = {device, stream.get()};
    PF_RETURN_IF_ERROR(WarmUp(context, task));
    return TimeOperator(registry, context, task, times);
  }));
  return times;
}

}  // namespace portafilter
