#include "hosts/c/runtime.h"

#include "hosts/c/boundary.h"
#include "hosts/c/copy.h"
#include "hosts/c/log_sink.h"
#include "operators/builtin.h"

struct pf_buffer {
  portafilter::Tensor tensor;
  pf_tensor view;
};

namespace portafilter {
namespace {

class CallbackAllocator final : public HostAllocator {
 public:
  explicit CallbackAllocator(const pf_allocator& host) : host_(host) {}

  void* Allocate(const Context& context, size_t bytes) const override {
    return host_.allocate(host_.user_data, ToC(context.device), context.stream,
                          bytes);
  }

  void Release(const Context& context, void* memory,
               size_t bytes) const override {
    host_.release(host_.user_data, ToC(context.device), context.stream, memory,
                  bytes);
  }

 private:
  pf_allocator host_;
};

StatusOr<std::shared_ptr<const HostAllocator>> Adopt(const pf_allocator* host) {
  if (host == nullptr) return std::shared_ptr<const HostAllocator>();
  if (host->allocate == nullptr || host->release == nullptr) {
    return InvalidArgument("an allocator needs both allocate and release");
  }
  return std::make_shared<const CallbackAllocator>(*host);
}

StatusOr<std::unique_ptr<pf_runtime>> CreateRuntime(
    const pf_runtime_options* given) {
  StartLog();
  PF_ASSIGN_OR_RETURN(const pf_runtime_options options,
                      ReadVersioned("pf_runtime_options", given));
  auto runtime = std::make_shared<HostRuntime>();
  PF_ASSIGN_OR_RETURN(runtime->cpu_allocator, Adopt(options.cpu_allocator));
  PF_ASSIGN_OR_RETURN(runtime->cuda_allocator, Adopt(options.cuda_allocator));
  PF_RETURN_IF_ERROR(RegisterBuiltinOperators(runtime->registry));
  for (const Schema* schema : runtime->registry.Schemas()) {
    runtime->schemas.Add(*schema, runtime->registry);
  }
  return std::make_unique<pf_runtime>(std::move(runtime));
}

Status CopyForHost(pf_runtime* runtime, const pf_tensor* from,
                   const pf_tensor* to, void* stream) {
  PF_RETURN_IF_ERROR(
      NotNull({{"runtime", runtime}, {"from", from}, {"to", to}}));
  PF_ASSIGN_OR_RETURN(const HostTensor source, HostTensor::Of(*from));
  PF_ASSIGN_OR_RETURN(const HostTensor target, HostTensor::Of(*to));
  PF_RETURN_IF_ERROR(target.CheckWritable().WithContext("to"));
  const Context context =
      ContextOf(source.device.is_cpu() ? target.device : source.device, stream);
  const HostAllocatorScope scope = runtime->shared->Enter(context);
  return Copy(source, target, context.stream);
}

StatusOr<std::unique_ptr<pf_buffer>> CreateBuffer(pf_runtime* runtime,
                                                  const pf_spec* given,
                                                  pf_device where,
                                                  void* stream) {
  PF_RETURN_IF_ERROR(NotNull({{"runtime", runtime}, {"spec", given}}));
  PF_ASSIGN_OR_RETURN(const TensorSpec spec, SpecOf(*given));
  PF_ASSIGN_OR_RETURN(const Device device, DeviceOf(where));
  const HostAllocatorScope scope =
      runtime->shared->Enter(ContextOf(device, stream));
  auto buffer = std::make_unique<pf_buffer>();
  PF_RETURN_IF_ERROR(buffer->tensor.Resize(spec.type, spec.shape, device));
  buffer->view = ToC(buffer->tensor);
  return buffer;
}

}  // namespace
}  // namespace portafilter

namespace pf = portafilter;

pf_error* pf_runtime_create(const pf_runtime_options* options,
                            pf_runtime** runtime) {
  return pf::GuardCreate(runtime, [&] { return pf::CreateRuntime(options); });
}

void pf_runtime_destroy(pf_runtime* runtime) { delete runtime; }

const pf_schema* pf_schema_at(const pf_runtime* runtime, size_t index) {
  return runtime == nullptr ? nullptr : runtime->shared->schemas.At(index);
}

pf_error* pf_schema_find(const pf_runtime* runtime, const char* type,
                         const pf_schema** schema) {
  return pf::Guard([&]() -> pf::Status {
    PF_RETURN_IF_ERROR(pf::NotNull(
        {{"runtime", runtime}, {"type", type}, {"schema", schema}}));
    PF_ASSIGN_OR_RETURN(const pf::Schema* found,
                        runtime->shared->registry.FindSchema(type));
    *schema = runtime->shared->schemas.Find(*found);
    return *schema != nullptr
               ? pf::OkStatus()
               : pf::NotFound("'", type, "' is still being registered");
  });
}

pf_error* pf_copy(pf_runtime* runtime, const pf_tensor* from,
                  const pf_tensor* to, void* stream) {
  return pf::Guard([&] { return pf::CopyForHost(runtime, from, to, stream); });
}

pf_error* pf_buffer_create(pf_runtime* runtime, const pf_spec* spec,
                           pf_device device, void* stream, pf_buffer** buffer) {
  return pf::GuardCreate(
      buffer, [&] { return pf::CreateBuffer(runtime, spec, device, stream); });
}

void pf_buffer_destroy(pf_buffer* buffer) { delete buffer; }

const pf_tensor* pf_buffer_tensor(const pf_buffer* buffer) {
  return buffer == nullptr ? nullptr : &buffer->view;
}
