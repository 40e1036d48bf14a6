#include "hosts/torch/cached_cast.h"

#include "core/cuda/shared_library.h"

namespace portafilter::torch {
namespace {

// at::autocast::cached_cast, whose name encodes its parameters. A TensorObject
// is an at::Tensor, and on x86-64 the place for the result is passed first.
void (*cached_cast)(TensorObject* result, int8_t dtype,
                    const TensorObject* tensor, int8_t device_type) = nullptr;

}  // namespace

Status BindCachedCast() {
  PF_ASSIGN_OR_RETURN(const SharedLibrary library,
                      SharedLibrary::Open("libtorch_cpu.so", {}));
  return library.Bind(
      "_ZN2at8autocast11cached_castEN3c1010ScalarTypeERKNS_6TensorENS1_"
      "10DeviceTypeE",
      cached_cast);
}

OwnedTensor CachedCast(const OwnedTensor& tensor, bool to_bfloat16) {
  const int32_t dtype = to_bfloat16 ? Abi().aoti_torch_dtype_bfloat16()
                                    : Abi().aoti_torch_dtype_float16();
  int32_t device_type = 0;
  PF_TORCH(aoti_torch_get_device_type, tensor.get(), &device_type);
  // An undefined tensor owns nothing, so the result may overwrite it.
  TensorObject* place = nullptr;
  PF_TORCH(aoti_torch_new_uninitialized_tensor, &place);
  OwnedTensor result(place);
  cached_cast(place, static_cast<int8_t>(dtype), tensor.get(),
              static_cast<int8_t>(device_type));
  return result;
}

}  // namespace portafilter::torch
