#include "hosts/torch/runtime.h"

#include <cstddef>
#include <cstdint>

#include "hosts/torch/stable_abi.h"

namespace portafilter::torch {
namespace {

void* Allocate(void* /*user_data*/, pf_device /*device*/, void* /*stream*/,
               size_t bytes) {
  void* memory = nullptr;
  const int32_t result =
      Abi().aoti_torch_cuda_caching_allocator_raw_alloc(bytes, &memory);
  return result == 0 ? memory : nullptr;
}

void Release(void* /*user_data*/, pf_device /*device*/, void* /*stream*/,
             void* memory, size_t /*bytes*/) {
  // PyTorch logs a failure, and there is no more to be done about one.
  Abi().aoti_torch_cuda_caching_allocator_raw_delete(memory);
}

}  // namespace

pf_runtime* Runtime() {
  static pf_runtime* const runtime = [] {
    const pf_allocator caching = {nullptr, Allocate, Release};
    const pf_runtime_options options = {
        .struct_size = sizeof(pf_runtime_options), .cuda_allocator = &caching};
    pf_runtime* made = nullptr;
    pf_error_destroy(pf_runtime_create(&options, &made));
    return made;
  }();
  return runtime;
}

}  // namespace portafilter::torch
