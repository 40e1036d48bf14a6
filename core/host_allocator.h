// Lets the program that hosts the library supply its memory.
#ifndef PORTAFILTER_CORE_HOST_ALLOCATOR_H_
#define PORTAFILTER_CORE_HOST_ALLOCATOR_H_

#include <cstddef>
#include <memory>

#include "core/device.h"
#include "core/status.h"

namespace portafilter {

// Memory in stream order: a block is for work that is queued on the context's
// stream between Allocate and Release. Any thread may call it.
class HostAllocator {
 public:
  static constexpr size_t kAlignment = 256;

  virtual ~HostAllocator() = default;

  // Null if there is no room.
  virtual void* Allocate(const Context& context, size_t bytes) const = 0;
  virtual void Release(const Context& context, void* memory,
                       size_t bytes) const = 0;
};

// While one lives, what its thread allocates on the context's device comes from
// `allocator`. A null one restores the library's own. Scopes nest.
class HostAllocatorScope {
 public:
  HostAllocatorScope(std::shared_ptr<const HostAllocator> allocator,
                     const Context& context);
  ~HostAllocatorScope();
  HostAllocatorScope(const HostAllocatorScope&) = delete;
  HostAllocatorScope& operator=(const HostAllocatorScope&) = delete;

  // This thread's scope, if it has an allocator for `device`.
  static const HostAllocatorScope* For(Device device);

  // The block may outlive the scope. Unless it is freed in a scope of the same
  // stream, `drain` is called first, to wait for the work that may use it.
  StatusOr<std::shared_ptr<void>> Allocate(size_t bytes,
                                           void (*drain)(Device)) const;

 private:
  std::shared_ptr<const HostAllocator> allocator_;
  Context context_;
  const HostAllocatorScope* outer_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_HOST_ALLOCATOR_H_
