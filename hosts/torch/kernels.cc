// Registers the kernels with PyTorch's dispatcher. portafilter/torch/_ops.py
// and _norm.py define the operators, and say why some have ATen's names.
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hosts/torch/cached_cast.h"
#include "hosts/torch/convolution.h"
#include "hosts/torch/memory_format.h"
#include "hosts/torch/norm.h"
#include "hosts/torch/runtime.h"

namespace portafilter::torch {
namespace {

// X, the filter, and then the bias or dY.
using Tensors = OwnedTensor[3];

Geometry TakeGeometry(Stack& stack) {
  return {.stride = stack.TakeInts(),
          .pads = stack.TakeInts(),
          .dilation = stack.TakeInts(),
          .transposed = stack.TakeBool(),
          .output_padding = stack.TakeInts(),
          .groups = stack.TakeInt()};
}

// Our schemas give both pads of each axis, and the format. ATen's do neither.
template <bool kIsAten>
ConvCall TakeCall(Stack& stack, const Tensors& tensors) {
  Geometry geometry = TakeGeometry(stack);
  if constexpr (kIsAten) {
    const std::vector<int64_t> heads = geometry.pads;
    geometry.pads.insert(geometry.pads.end(), heads.begin(), heads.end());
  }
  return {.geometry = std::move(geometry),
          .channels_last = kIsAten
                               ? SuggestsChannelsLast(tensors[0], tensors[1],
                                                      /*for_signals=*/false)
                               : stack.TakeBool()};
}

std::vector<Operand> Run(ConvCall call, std::span<OwnedTensor> tensors) {
  std::vector<Operand> inputs;
  inputs.reserve(tensors.size());
  for (OwnedTensor& tensor : tensors) {
    if (!tensor) continue;
    inputs.push_back(Operand(std::move(tensor), call.channels_last)
                         .Dense(call.channels_last));
  }
  call.switches = ReadSwitches(inputs[0].view().dtype.bits == 32);
  return Convolve(std::move(call), inputs);
}

template <bool kIsAten>
void Forward(StackValue* values, uint64_t /*inputs*/, uint64_t /*outputs*/) {
  Stack stack(values);
  Tensors tensors = {stack.TakeTensor(), stack.TakeTensor(),
                     stack.TakeOptionalTensor()};
  ConvCall call = TakeCall<kIsAten>(stack, tensors);
  stack.Give(std::move(Run(std::move(call), tensors)[0]).Release());
}

void ForwardWithSums(StackValue* values, uint64_t /*inputs*/,
                     uint64_t /*outputs*/) {
  Stack stack(values);
  Tensors tensors = {stack.TakeTensor(), stack.TakeTensor(),
                     stack.TakeOptionalTensor()};
  ConvCall call = TakeCall<false>(stack, tensors);
  call.has_sums = true;
  call.sums_batch = stack.TakeBool();
  for (Operand& result : Run(std::move(call), tensors)) {
    stack.Give(std::move(result).Release());
  }
}

void ForwardOnly(StackValue* values, uint64_t /*inputs*/,
                 uint64_t /*outputs*/) {
  Stack stack(values);
  Tensors tensors = {stack.TakeTensor(), stack.TakeTensor(),
                     stack.TakeOptionalTensor()};
  ConvCall call = {.geometry = stack.TakeString()};
  call.channels_last =
      SuggestsChannelsLast(tensors[0], tensors[1], /*for_signals=*/true);
  stack.Give(std::move(Run(std::move(call), tensors)[0]).Release());
}

// Gives dX, dW and db, and then any sums.
void RunBackward(ConvCall call, std::span<OwnedTensor> tensors, Stack& stack) {
  const bool input = call.wants_input;
  const bool weight = call.wants_weight;
  const bool bias = call.wants_bias;
  const bool sums = call.has_sums;
  std::vector<Operand> results;
  if (input || weight || bias) results = Run(std::move(call), tensors);
  // The plugin's order is dW, db, dX.
  const auto give = [&](bool present, size_t index) {
    stack.Give(present ? std::move(results[index]).Release() : nullptr);
  };
  give(input, results.size() - (sums ? 2 : 1));
  give(weight, 0);
  give(bias, weight ? 1 : 0);
  if (sums) give(true, results.size() - 1);
}

template <bool kIsAten>
void Backward(StackValue* values, uint64_t /*inputs*/, uint64_t /*outputs*/) {
  Stack stack(values);
  Tensors tensors;
  // ATen puts dY first.
  for (int i = 0; i < 3; ++i) {
    tensors[kIsAten ? (i + 2) % 3 : i] = stack.TakeTensor();
  }
  ConvCall call = TakeCall<kIsAten>(stack, tensors);
  const std::vector<bool> wanted =
      kIsAten ? stack.TakeBools()
              : std::vector<bool>{stack.TakeBool(), stack.TakeBool(),
                                  stack.TakeBool()};
  call.wants_input = wanted.at(0);
  call.wants_weight = wanted.at(1);
  call.wants_bias = wanted.at(2);
  RunBackward(std::move(call), tensors, stack);
}

void BackwardWithSums(StackValue* values, uint64_t /*inputs*/,
                      uint64_t /*outputs*/) {
  Stack stack(values);
  Tensors first = {stack.TakeTensor(), stack.TakeTensor(), stack.TakeTensor()};
  ConvCall call = TakeCall<false>(stack, first);
  call.wants_input = call.has_sums = true;
  call.wants_weight = stack.TakeBool();
  call.wants_bias = stack.TakeBool();
  call.sums_batch = stack.TakeBool();
  call.after = stack.TakeString();
  OwnedTensor tensors[] = {std::move(first[0]), std::move(first[1]),
                           std::move(first[2]), stack.TakeOptionalTensor(),
                           stack.TakeTensor()};
  RunBackward(std::move(call), tensors, stack);
}

// The tensors are those before the settings, and the absent ones are null.
// Sums may follow the settings.
std::vector<Operand> RunNorm(Stack& stack, std::span<OwnedTensor> tensors,
                             NormPart part, bool may_have_sums = true) {
  const size_t residual = part == NormPart::kGradient ? 4 : 3;
  NormCall call = {.groups = stack.TakeInt(),
                   .epsilon = stack.TakeDouble(),
                   .activation = stack.TakeString(),
                   .alpha = stack.TakeDouble(),
                   .part = part,
                   .has_residual = tensors[residual] != nullptr};
  std::vector<Operand> inputs;
  inputs.reserve(tensors.size());
  for (OwnedTensor& tensor : tensors) {
    // The third is the bias or the statistics.
    const bool is_image = inputs.size() != 2;
    if (!tensor) continue;
    inputs.push_back(Operand(std::move(tensor), is_image).Dense(is_image));
  }
  if (OwnedTensor sums = may_have_sums ? stack.TakeOptionalTensor() : nullptr) {
    call.has_sums = true;
    inputs.push_back(Operand(std::move(sums), false).Dense(false));
  }
  return Normalize(std::move(call), inputs);
}

template <bool kIsBare>
void NormForward(StackValue* values, uint64_t /*inputs*/,
                 uint64_t /*outputs*/) {
  Stack stack(values);
  OwnedTensor tensors[] = {stack.TakeTensor(), stack.TakeTensor(),
                           stack.TakeTensor(), stack.TakeOptionalTensor()};
  std::vector<Operand> results =
      RunNorm(stack, tensors, NormPart::kForward, kIsBare);
  for (const int i : {0, 1}) stack.Give(std::move(results[i]).Release());
}

void NormStatistics(StackValue* values, uint64_t /*inputs*/,
                    uint64_t /*outputs*/) {
  Stack stack(values);
  OwnedTensor tensors[] = {stack.TakeTensor(), stack.TakeTensor(),
                           stack.TakeTensor(), nullptr};
  stack.Give(
      std::move(RunNorm(stack, tensors, NormPart::kStatistics)[0]).Release());
}

void NormBackward(StackValue* values, uint64_t /*inputs*/,
                  uint64_t /*outputs*/) {
  Stack stack(values);
  OwnedTensor tensors[] = {
      stack.TakeTensor(),         stack.TakeTensor(),
      stack.TakeTensor(),         stack.TakeTensor(),
      stack.TakeOptionalTensor(), stack.TakeOptionalTensor()};
  std::vector<Operand> results = RunNorm(stack, tensors, NormPart::kGradient);
  for (const int i : {0, 1, 2}) stack.Give(std::move(results[i]).Release());
  stack.Give(results.size() > 4 ? std::move(results[4]).Release() : nullptr);
}

void Cast(StackValue* values, uint64_t /*inputs*/, uint64_t /*outputs*/) {
  Stack stack(values);
  const OwnedTensor tensor = stack.TakeTensor();
  stack.Give(CachedCast(tensor, stack.TakeBool()));
}

// The libraries are never deleted, as that would undo the registration.
void RegisterKernel(const char* space, const char* name, Kernel kernel) {
  for (const char* backend : {"CPU", "CUDA"}) {
    LibraryObject* library = nullptr;
    PF_TORCH(aoti_torch_library_init_impl, space, backend, __FILE__, __LINE__,
             &library);
    PF_TORCH(torch_library_impl, library, name, kernel, kAbiVersion);
  }
}

// It runs above autograd, which thus records the cast that it makes.
void RegisterCast() {
  LibraryObject* library = nullptr;
  PF_TORCH(aoti_torch_library_init_impl, "portafilter",
           "CompositeImplicitAutograd", __FILE__, __LINE__, &library);
  PF_TORCH(torch_library_impl, library, "_cached_cast", Cast, kAbiVersion);
}

Status Register(bool with_cuda) {
  PF_RETURN_IF_ERROR(BindStableAbi(with_cuda));
  RegisterKernel("portafilter", "convolution", Forward<false>);
  RegisterKernel("portafilter", "convolution.bare", Forward<false>);
  RegisterKernel("portafilter", "_forward_only", ForwardOnly);
  RegisterKernel("portafilter", "convolution_backward", Backward<false>);
  RegisterKernel("portafilter", "convolution_backward.bare", Backward<false>);
  RegisterKernel("portafilter", "convolution_sums", ForwardWithSums);
  RegisterKernel("portafilter", "convolution_backward_sums", BackwardWithSums);
  RegisterKernel("aten", "convolution_overrideable", Forward<true>);
  RegisterKernel("aten", "convolution_backward_overrideable", Backward<true>);
  RegisterKernel("portafilter", "norm", NormForward<false>);
  RegisterKernel("portafilter", "norm.bare", NormForward<true>);
  RegisterKernel("portafilter", "norm_statistics", NormStatistics);
  RegisterKernel("portafilter", "norm_backward", NormBackward);
  // Python warns if the kernel is missing.
  if (BindCachedCast().ok()) RegisterCast();
  return OkStatus();
}

}  // namespace
}  // namespace portafilter::torch

// Call it once PyTorch is loaded, and keep the readers alive. Later calls
// replace the readers, and repeat the first's result.
extern "C" pf_error* pf_torch_register(
    int with_cuda, const portafilter::torch::SwitchReaders* readers) {
  portafilter::torch::SetSwitchReaders(*readers);
  static const portafilter::Status status = portafilter::CatchExceptions(
      [&] { return portafilter::torch::Register(with_cuda != 0); });
  if (status.ok()) return nullptr;
  return pf_error_create(PF_ERROR_UNAVAILABLE,
                         std::string(status.message()).c_str());
}

// For the nets of compiled models.
extern "C" pf_runtime* pf_torch_runtime() {
  return portafilter::torch::Runtime();
}

// As a float32 convolution would read them, in the bits that _kernels.py names.
extern "C" int pf_torch_switches() {
  const portafilter::torch::Switches now =
      portafilter::torch::ReadSwitches(/*for_float32=*/true);
  return (now.search ? 1 : 0) | (now.deterministic ? 2 : 0) |
         (now.tensor_cores ? 4 : 0);
}

// -1 for none.
extern "C" void pf_torch_set_workspace_limit(int64_t bytes) {
  portafilter::torch::SetWorkspaceLimit(bytes);
}
