#include "hosts/torch/stable_abi.h"

#include <stdexcept>

#include "core/cuda/shared_library.h"

namespace portafilter::torch {
namespace {

StableAbi abi;

}  // namespace

Status BindStableAbi(bool with_cuda) {
#define PF_BIND_FUNCTION(name, ...) \
  PF_RETURN_IF_ERROR(library.Bind(#name, abi.name));
  PF_ASSIGN_OR_RETURN(SharedLibrary library,
                      SharedLibrary::Open("libtorch_cpu.so", {}));
  PF_FOR_EACH_TORCH_FUNCTION(PF_BIND_FUNCTION)
  if (!with_cuda) return OkStatus();
  PF_ASSIGN_OR_RETURN(library, SharedLibrary::Open("libtorch_cuda.so", {}));
  PF_FOR_EACH_TORCH_CUDA_FUNCTION(PF_BIND_FUNCTION)
#undef PF_BIND_FUNCTION
  return OkStatus();
}

const StableAbi& Abi() { return abi; }

void CheckTorch(int32_t result, const char* function) {
  if (result != 0) throw std::runtime_error(StrCat(function, " failed"));
}

OwnedTensor Stack::TakeTensor() {
  return OwnedTensor(reinterpret_cast<TensorObject*>(*arguments_++));
}

OwnedTensor Stack::TakeOptionalTensor() {
  // A value that is present comes in a box from `new`.
  const std::unique_ptr<StackValue> box(
      reinterpret_cast<StackValue*>(*arguments_++));
  return box == nullptr ? nullptr : Stack(box.get()).TakeTensor();
}

std::vector<int64_t> Stack::TakeInts() {
  const std::unique_ptr<ListObject, int32_t (*)(ListObject*)> list(
      reinterpret_cast<ListObject*>(*arguments_++), abi.torch_delete_list);
  size_t size = 0;
  PF_TORCH(torch_list_size, list.get(), &size);
  std::vector<int64_t> values(size);
  for (size_t i = 0; i < size; ++i) {
    StackValue value = 0;
    PF_TORCH(torch_list_get_item, list.get(), i, &value);
    values[i] = static_cast<int64_t>(value);
  }
  return values;
}

std::vector<bool> Stack::TakeBools() {
  std::vector<bool> values;
  for (const int64_t bits : TakeInts()) {
    StackValue value = bits;
    values.push_back(Stack(&value).TakeBool());
  }
  return values;
}

std::string Stack::TakeString() {
  const std::unique_ptr<StringObject, int32_t (*)(StringObject*)> text(
      reinterpret_cast<StringObject*>(*arguments_++), abi.torch_delete_string);
  const char* characters = nullptr;
  PF_TORCH(torch_string_c_str, text.get(), &characters);
  return characters;
}

void Stack::Give(OwnedTensor tensor) {
  TensorObject* object = tensor.release();
  if (object == nullptr) PF_TORCH(aoti_torch_new_uninitialized_tensor, &object);
  *results_++ = reinterpret_cast<StackValue>(object);
}

}  // namespace portafilter::torch
