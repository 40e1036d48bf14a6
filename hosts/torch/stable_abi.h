// The part of PyTorch's stable C ABI, as of 2.10, that the operators use. It is
// bound at run time, so building needs neither PyTorch nor its headers.
#ifndef PORTAFILTER_HOSTS_TORCH_STABLE_ABI_H_
#define PORTAFILTER_HOSTS_TORCH_STABLE_ABI_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/status.h"

namespace portafilter::torch {

inline constexpr uint64_t kAbiVersion = uint64_t{2} << 56 | uint64_t{10} << 48;

struct TensorObject;
struct ListObject;
struct StringObject;
struct LibraryObject;
struct GuardObject;

// One slot of a kernel's stack. The kernel owns the arguments that it finds
// there, and replaces them with its results.
using StackValue = uint64_t;
using Kernel = void (*)(StackValue* stack, uint64_t inputs, uint64_t outputs);

// Name, then parameters. Each returns 0 on success, except those that return a
// constant: the dtypes and device types.
#define PF_FOR_EACH_TORCH_FUNCTION(X)                                    \
  X(aoti_torch_library_init_impl, const char*, const char*, const char*, \
    uint32_t, LibraryObject**)                                           \
  X(torch_library_impl, LibraryObject*, const char*, Kernel, uint64_t)   \
  X(torch_list_size, ListObject*, size_t*)                               \
  X(torch_list_get_item, ListObject*, size_t, StackValue*)               \
  X(torch_delete_list, ListObject*)                                      \
  X(torch_string_c_str, StringObject*, const char**)                     \
  X(torch_delete_string, StringObject*)                                  \
  X(aoti_torch_delete_tensor_object, TensorObject*)                      \
  X(aoti_torch_new_uninitialized_tensor, TensorObject**)                 \
  X(aoti_torch_empty_strided, int64_t, const int64_t*, const int64_t*,   \
    int32_t, int32_t, int32_t, TensorObject**)                           \
  X(aoti_torch_copy_, TensorObject*, TensorObject*, int32_t)             \
  X(torch_get_const_data_ptr, TensorObject*, const void**)               \
  X(aoti_torch_get_dim, TensorObject*, int64_t*)                         \
  X(aoti_torch_get_sizes, TensorObject*, int64_t**)                      \
  X(aoti_torch_get_strides, TensorObject*, int64_t**)                    \
  X(aoti_torch_get_dtype, TensorObject*, int32_t*)                       \
  X(aoti_torch_get_device_type, TensorObject*, int32_t*)                 \
  X(aoti_torch_get_device_index, TensorObject*, int32_t*)                \
  X(aoti_torch_dtype_float16)                                            \
  X(aoti_torch_dtype_bfloat16)                                           \
  X(aoti_torch_dtype_float32)                                            \
  X(aoti_torch_dtype_float64)                                            \
  X(aoti_torch_device_type_cpu)                                          \
  X(aoti_torch_device_type_cuda)

#define PF_FOR_EACH_TORCH_CUDA_FUNCTION(X)                         \
  X(aoti_torch_create_cuda_guard, int32_t, GuardObject**)          \
  X(aoti_torch_delete_cuda_guard, GuardObject*)                    \
  X(aoti_torch_get_current_cuda_stream, int32_t, void**)           \
  X(aoti_torch_cuda_caching_allocator_raw_alloc, uint64_t, void**) \
  X(aoti_torch_cuda_caching_allocator_raw_delete, void*)

struct StableAbi {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define PF_DECLARE_FUNCTION(name, ...) int32_t (*name)(__VA_ARGS__) = nullptr;
  PF_FOR_EACH_TORCH_FUNCTION(PF_DECLARE_FUNCTION)
  PF_FOR_EACH_TORCH_CUDA_FUNCTION(PF_DECLARE_FUNCTION)
#undef PF_DECLARE_FUNCTION
};

// Finds the functions in the PyTorch that the process has loaded.
Status BindStableAbi(bool with_cuda);
const StableAbi& Abi();

// PyTorch expects a kernel to report errors by throwing, so this throws.
void CheckTorch(int32_t result, const char* function);

// The ABI has no typed errors. Python knows this one by how its message starts,
// as do tools that look for the largest batch.
inline std::runtime_error OutOfMemoryError(bool on_gpu,
                                           const std::string& cause) {
  return std::runtime_error(
      StrCat(on_gpu ? "CUDA" : "CPU", " out of memory. ", cause));
}

#define PF_TORCH(function, ...)     \
  ::portafilter::torch::CheckTorch( \
      ::portafilter::torch::Abi().function(__VA_ARGS__), #function)

struct TensorDeleter {
  void operator()(TensorObject* tensor) const {
    Abi().aoti_torch_delete_tensor_object(tensor);
  }
};
using OwnedTensor = std::unique_ptr<TensorObject, TensorDeleter>;

// Takes a kernel's arguments in order, and then gives its results.
class Stack {
 public:
  explicit Stack(StackValue* values) : arguments_(values), results_(values) {}

  OwnedTensor TakeTensor();
  OwnedTensor TakeOptionalTensor();  // Null for None.
  std::vector<int64_t> TakeInts();
  std::vector<bool> TakeBools();
  std::string TakeString();
  double TakeDouble() { return std::bit_cast<double>(*arguments_++); }
  int64_t TakeInt() { return static_cast<int64_t>(*arguments_++); }
  bool TakeBool() { return (*arguments_++ & 0xff) != 0; }

  // Null becomes an undefined tensor, which Python sees as None.
  void Give(OwnedTensor tensor);

 private:
  StackValue* arguments_;
  StackValue* results_;
};

}  // namespace portafilter::torch

#endif  // PORTAFILTER_HOSTS_TORCH_STABLE_ABI_H_
