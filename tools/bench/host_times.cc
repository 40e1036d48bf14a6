#include <algorithm>
#include <chrono>
#include <vector>

#include "core/cuda/stream.h"
#include "core/operator_instance.h"
#include "operators/conv/gpu_conv.h"
#include "operators/conv/verify/problem_tensors.h"
#include "proto/net.pb.h"
#include "tools/bench/gpu_tasks.h"

namespace portafilter {
namespace {

// Few enough that the driver's queue never fills.
constexpr int kCalls = 31;

template <typename Call>
StatusOr<double> MedianCall(int calls, Stream stream, const Call& call) {
  using Clock = std::chrono::steady_clock;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaStreamSynchronize, stream));
  std::vector<double> times(calls);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    PF_RETURN_IF_ERROR(call());
    time =
        std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  PF_RETURN_IF_ERROR(PF_CUDA(cudaStreamSynchronize, stream));
  std::ranges::sort(times);
  return times[calls / 2];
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
  const auto run = [&] {
    return instance.Run(inputs, outputs, context.stream);
  };
  PF_ASSIGN_OR_RETURN(times.first_call, MedianCall(1, context.stream, run));
  PF_ASSIGN_OR_RETURN(times.cached_call,
                      MedianCall(kCalls, context.stream, run));
  return OkStatus();
}

StatusOr<double> TimeBareLaunch(const Context& context, const ConvTask& task) {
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
  return MedianCall(kCalls, context.stream, [&] {
    return selection->plan.run(
        tensors.buffers(), {context.stream, request.cudnn, workspace.data()});
  });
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
    PF_RETURN_IF_ERROR(TimeOperator(registry, context, task, times));
    PF_ASSIGN_OR_RETURN(times.bare_launch, TimeBareLaunch(context, task));
    return OkStatus();
  }));
  return times;
}

}  // namespace portafilter
