#include "hosts/torch/switches.h"

#include <atomic>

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

Getters getters;
bool has_getters = false;
SwitchReaders python;
std::atomic<int64_t> workspace_limit = -1;

bool Read(Getters::Getter getter, bool (*ask_python)()) {
  return has_getters ? getter(getters.context()) : ask_python();
}

}  // namespace

void SetSwitchReaders(const SwitchReaders& readers) {
  python = readers;
  has_getters = getters.Bind().ok();
}

void SetWorkspaceLimit(int64_t bytes) { workspace_limit = bytes; }

Switches ReadSwitches(bool for_float32) {
  const bool deterministic =
      Read(getters.cudnn_only, python.deterministic_cudnn) ||
      Read(getters.all, python.deterministic_algorithms);
  return {.search = !deterministic && Read(getters.benchmark, python.benchmark),
          .deterministic = deterministic,
          // The getters for TF32 change from one version to the next.
          .tensor_cores = !for_float32 || python.tf32(),
          .workspace_limit = workspace_limit};
}

}  // namespace portafilter::torch
