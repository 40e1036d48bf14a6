#include "core/host_allocator.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace portafilter {
namespace {

thread_local const HostAllocatorScope* innermost = nullptr;

}  // namespace

HostAllocatorScope::HostAllocatorScope(
    std::shared_ptr<const HostAllocator> allocator, const Context& context)
    : allocator_(std::move(allocator)),
      context_(context),
      outer_(std::exchange(innermost, this)) {}

HostAllocatorScope::~HostAllocatorScope() { innermost = outer_; }

const HostAllocatorScope* HostAllocatorScope::For(Device device) {
  const HostAllocatorScope* scope = innermost;
  const bool serves = scope != nullptr && scope->allocator_ != nullptr &&
                      scope->context_.device == device;
  return serves ? scope : nullptr;
}

StatusOr<std::shared_ptr<void>> HostAllocatorScope::Allocate(
    size_t bytes, void (*drain)(Device)) const {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = allocator_->Allocate(context_, bytes);
  if (memory == nullptr) {
    return OutOfMemory("the host's allocator has no ", FormatBytes(bytes),
                       " on ", context_.device);
  }
  std::shared_ptr<void> owner(
      memory,
      [allocator = allocator_, context = context_, bytes, drain](void* block) {
        const HostAllocatorScope* now = For(context.device);
        if (now == nullptr || now->context_.stream != context.stream) {
          drain(context.device);
        }
        allocator->Release(context, block, bytes);
      });
  if (reinterpret_cast<uintptr_t>(memory) % HostAllocator::kAlignment != 0) {
    return InvalidArgument("the host's allocator gave memory that is not ",
                           "aligned to ", HostAllocator::kAlignment, " bytes");
  }
  return owner;
}

}  // namespace portafilter
