// What a pf_runtime stands for.
#ifndef PORTAFILTER_HOSTS_C_RUNTIME_H_
#define PORTAFILTER_HOSTS_C_RUNTIME_H_

#include <memory>

#include "core/host_allocator.h"
#include "core/registry.h"
#include "hosts/c/portafilter.h"
#include "hosts/c/schema_list.h"

namespace portafilter {

// Shared by the handles that are made from it. Any thread may call it.
struct HostRuntime {
  // Hold the result for the length of a call that may allocate.
  HostAllocatorScope Enter(const Context& context) const {
    return {context.device.is_cpu() ? cpu_allocator : cuda_allocator, context};
  }

  Registry registry;
  SchemaList schemas;
  std::shared_ptr<const HostAllocator> cpu_allocator;
  std::shared_ptr<const HostAllocator> cuda_allocator;
};

inline Context ContextOf(Device device, void* stream) {
  return {device, device.is_cpu() ? nullptr : static_cast<Stream>(stream)};
}

}  // namespace portafilter

struct pf_runtime {
  std::shared_ptr<portafilter::HostRuntime> shared;
};

#endif  // PORTAFILTER_HOSTS_C_RUNTIME_H_
