#include "hosts/torch/switches.h"

#include <atomic>
#include <string>

#include "core/cuda/shared_library.h"

namespace portafilter::torch {
namespace {

// A call into Python costs as much as a launch, so at::Context is asked where
// it can be. These functions are no part of the stable ABI, but their names
// encode their parameters, and a PyTorch that lacks one is asked through
// Python.
struct Getters {
  using Getter = bool (*)(const void* context);

  Status Bind() {
    PF_ASSIGN_OR_RETURN(const SharedLibrary library,
                        SharedLibrary::Open("libtorch_cpu.so", {}));
    PF_RETURN_IF_ERROR(library.Bind("_ZN2at13globalContextEv", context));
    PF_RETURN_IF_ERROR(
        library.Bind("_ZNK2at7Context14benchmarkCuDNNEv", benchmark));
    PF_RETURN_IF_ERROR(
        library.Bind("_ZNK2at7Context18deterministicCuDNNEv", cudnn_only));
    return library.Bind("_ZNK2at7Context23deterministicAlgorithmsEv", all);
  }

  const void* (*context)() = nullptr;
  Getter benchmark = nullptr;
  Getter cudnn_only = nullptr;
  Getter all = nullptr;
};

// Apart from the others, since it changes more often between versions. Its
// enums are asked for by name.
struct Tf32Getter {
  Status Bind() {
    PF_ASSIGN_OR_RETURN(const SharedLibrary library,
                        SharedLibrary::Open("libtorch_cpu.so", {}));
    const auto look_up = [&](const char* parser, const std::string& name,
                             int& value) -> Status {
      int (*parse)(const std::string&) = nullptr;
      PF_RETURN_IF_ERROR(library.Bind(
          StrCat("_ZN2at", parser,
                 "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")
              .c_str(),
          parse));
      value = parse(name);
      return OkStatus();
    };
    PF_RETURN_IF_ERROR(look_up("11str2backend", "cuda", backend));
    PF_RETURN_IF_ERROR(look_up("6str2op", "conv", operation));
    PF_RETURN_IF_ERROR(look_up("13str2precision", "tf32", tf32));
    return library.Bind(
        "_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE",
        precision);
  }

  int (*precision)(const void* context, int backend, int operation) = nullptr;
  int backend = 0;
  int operation = 0;
  int tf32 = 0;
};

Getters getters;
Tf32Getter tf32_getter;
bool has_tf32_getter = false;
bool has_getters = false;
SwitchReaders python;
std::atomic<int64_t> workspace_limit = -1;

bool Read(Getters::Getter getter, bool (*ask_python)()) {
  return has_getters ? getter(getters.context()) : ask_python();
}

bool AllowsTf32() {
  if (!has_tf32_getter) return python.tf32();
  const auto& [precision, backend, operation, tf32] = tf32_getter;
  return precision(getters.context(), backend, operation) == tf32;
}

}  // namespace

void SetSwitchReaders(const SwitchReaders& readers) {
  python = readers;
  has_getters = getters.Bind().ok();
  has_tf32_getter =
      has_getters && CatchExceptions([] { return tf32_getter.Bind(); }).ok();
}

void SetWorkspaceLimit(int64_t bytes) { workspace_limit = bytes; }

Switches ReadSwitches(bool for_float32) {
  const bool deterministic =
      Read(getters.cudnn_only, python.deterministic_cudnn) ||
      Read(getters.all, python.deterministic_algorithms);
  return {.search = !deterministic && Read(getters.benchmark, python.benchmark),
          .deterministic = deterministic,
          .tensor_cores = !for_float32 || AllowsTf32(),
          .workspace_limit = workspace_limit};
}

}  // namespace portafilter::torch
