#include "hosts/onnxruntime/region.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "hosts/onnxruntime/model_writer.h"

namespace portafilter::ort {

Region::Region(pf_runtime* runtime, std::shared_ptr<Gpu> gpu,
               const Options& options, const Ort::ConstGraph& graph,
               const Ort::ConstNode& fused)
    : OrtNodeComputeInfo{},
      runtime_(runtime),
      gpu_(std::move(gpu)),
      device_(gpu_ ? gpu_->device() : pf_device{PF_CPU, 0}) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*,
                   void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return Guard(
        [&] { static_cast<Region*>(self)->Run(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};

  const Values outputs = fused.GetOutputs();
  // The runtime keeps some nodes that nothing reads.
  if (outputs.empty()) return;
  for (const auto& output : outputs) outputs_.push_back(output.GetName());
  const std::string model = WriteModel(graph, graph.GetNodes(), outputs,
                                       std::numeric_limits<size_t>::max());
  const pf_net_options how = options.ForNet();
  pf_net* net = nullptr;
  Check(pf_net_create(runtime, {model.data(), model.size()}, &how, device_,
                      nullptr, &net));
  net_.reset(net);

  const pf_net_info& info = *pf_net_describe(net);
  const std::span read(info.inputs, info.input_count);
  const Values inputs = fused.GetInputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::string name = inputs[i].GetName();
    if (std::ranges::find(read, name) != read.end())
      inputs_.push_back({std::move(name), i});
  }
}

void* Region::Address(const void* memory) const {
  return gpu_ ? gpu_->Address(memory) : const_cast<void*>(memory);
}

std::unique_ptr<Region::Session> Region::TakeSession() {
  std::unique_ptr<Session> session;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }
  session = std::make_unique<Session>();
  pf_session* handle = nullptr;
  Check(pf_session_create(net_.get(), &handle));
  session->handle.reset(handle);
  if (gpu_) session->last_use.emplace(gpu_);
  return session;
}

// A session whose run fails is dropped.
void Region::Run(const Ort::KernelContext& context) {
  if (net_ == nullptr) return;
  const Gpu::Stream stream = gpu_ ? context.GetGPUComputeStream() : nullptr;
  std::unique_ptr<Session> session = TakeSession();
  std::optional<Event>& last_use = session->last_use;
  if (last_use) last_use->WaitOnStream(stream);
  RunSession(session->handle.get(), context, stream);
  if (last_use) last_use->Record(stream);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(session));
}

void Region::RunSession(pf_session* session, const Ort::KernelContext& context,
                        Gpu::Stream stream) const {
  std::vector<std::vector<int64_t>> shapes;
  std::vector<pf_named_tensor> inputs;
  for (const auto& [name, index] : inputs_) {
    const Ort::ConstValue value = context.GetInput(index);
    const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    const std::vector<int64_t>& shape = shapes.emplace_back(info.GetShape());
    inputs.push_back(
        {name.c_str(),
         {.data = Address(value.GetTensorRawData()),
          .device = device_,
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = DtypeOf(info.GetElementType()).value_or(pf_dtype{}),
          .shape = shape.data()}});
  }
  Check(pf_session_run(session, inputs.data(), inputs.size(), stream));
  // Only now are the outputs' shapes known. The session's own outputs also stay
  // put, which its CUDA graphs need.
  for (size_t i = 0; i < outputs_.size(); ++i) {
    pf_tensor made;
    Check(pf_session_output(session, outputs_[i].c_str(), &made));
    Ort::UnownedValue value = context.GetOutput(i, made.shape, made.ndim);
    const pf_tensor output = {
        .data = Address(value.GetTensorMutableRawData()),
        .device = device_,
        .ndim = made.ndim,
        .dtype = DtypeOf(value.GetTensorTypeAndShapeInfo().GetElementType())
                     .value_or(pf_dtype{}),
        .shape = made.shape};
    Check(pf_copy(runtime_, &made, &output, stream));
  }
}

}  // namespace portafilter::ort
