// Registers the kernels with PyTorch's dispatcher. portafilter/torch/_ops.py
// builds the public operators on them.
#include <string>
#include <utility>
#include <vector>

#include "hosts/torch/convolution.h"

namespace portafilter::torch {
namespace {

constexpr char kNamespace[] = "portafilter";

constexpr char kCallSchema[] =
    "int[] stride, int[] pads, int[] dilation, bool transposed, "
    "int[] output_padding, int groups, bool channels_last, bool search, "
    "bool deterministic, bool tensor_cores, int workspace_limit";

ConvCall TakeCall(Stack& stack) {
  return {.stride = stack.TakeInts(),
          .pads = stack.TakeInts(),
          .dilation = stack.TakeInts(),
          .transposed = stack.TakeBool(),
          .output_padding = stack.TakeInts(),
          .groups = stack.TakeInt(),
          .channels_last = stack.TakeBool(),
          .search = stack.TakeBool(),
          .deterministic = stack.TakeBool(),
          .tensor_cores = stack.TakeBool(),
          .workspace_limit = stack.TakeInt()};
}

std::vector<Operand> Run(ConvCall call, OwnedTensor (&tensors)[3]) {
  std::vector<Operand> inputs;
  inputs.reserve(std::size(tensors));
  for (OwnedTensor& tensor : tensors) {
    if (tensor) inputs.emplace_back(std::move(tensor), call.channels_last);
  }
  return Convolve(std::move(call), inputs);
}

void Forward(StackValue* values, uint64_t /*inputs*/, uint64_t /*outputs*/) {
  Stack stack(values);
  OwnedTensor tensors[] = {stack.TakeTensor(), stack.TakeTensor(),
                           stack.TakeOptionalTensor()};
  stack.Give(std::move(Run(TakeCall(stack), tensors)[0]).Release());
}

void Backward(StackValue* values, uint64_t /*inputs*/, uint64_t /*outputs*/) {
  Stack stack(values);
  OwnedTensor tensors[] = {stack.TakeTensor(), stack.TakeTensor(),
                           stack.TakeTensor()};
  ConvCall call = TakeCall(stack);
  const bool input = call.wants_input = stack.TakeBool();
  const bool weight = call.wants_weight = stack.TakeBool();
  const bool bias = call.wants_bias = stack.TakeBool();
  std::vector<Operand> results;
  if (input || weight || bias) results = Run(std::move(call), tensors);
  // The plugin's order is dW, db, dX.
  const auto give = [&](bool wanted, size_t index) {
    stack.Give(wanted ? std::move(results[index]).Release() : nullptr);
  };
  give(input, results.size() - 1);
  give(weight, 0);
  give(bias, weight ? 1 : 0);
}

// The libraries are never deleted, as that would undo the registration.
Status Register(bool with_cuda) {
  PF_RETURN_IF_ERROR(BindStableAbi(with_cuda));
  LibraryObject* library = nullptr;
  PF_TORCH(aoti_torch_library_init_fragment, kNamespace, __FILE__, __LINE__,
           &library);
  for (const std::string& schema :
       {StrCat("_convolution(Tensor input, Tensor weight, Tensor? bias, ",
               kCallSchema, ") -> Tensor"),
        StrCat("_convolution_backward(Tensor input, Tensor weight, "
               "Tensor grad_output, ",
               kCallSchema,
               ", bool wants_input, bool wants_weight, bool wants_bias) -> "
               "(Tensor, Tensor, Tensor)")}) {
    PF_TORCH(aoti_torch_library_def, library, schema.c_str());
  }
  for (const char* backend : {"CPU", "CUDA"}) {
    PF_TORCH(aoti_torch_library_init_impl, kNamespace, backend, __FILE__,
             __LINE__, &library);
    PF_TORCH(torch_library_impl, library, "_convolution", Forward, kAbiVersion);
    PF_TORCH(torch_library_impl, library, "_convolution_backward", Backward,
             kAbiVersion);
  }
  return OkStatus();
}

}  // namespace
}  // namespace portafilter::torch

// Call it once PyTorch is loaded. Later calls only repeat the first's result.
extern "C" pf_error* pf_torch_register(int with_cuda) {
  static const portafilter::Status status = portafilter::CatchExceptions(
      [&] { return portafilter::torch::Register(with_cuda != 0); });
  if (status.ok()) return nullptr;
  return pf_error_create(PF_ERROR_UNAVAILABLE,
                         std::string(status.message()).c_str());
}
