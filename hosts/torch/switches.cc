#include "hosts/torch/switches.h"

#include <atomic>
#include <stdexcept>

#include "core/cuda/shared_library.h"

namespace portafilter::torch {
namespace {

// Ctrl-C may cut Python short, and then kAnswered is not set.
constexpr uint32_t kAnswered = 1;
constexpr uint32_t kBenchmark = 2;
constexpr uint32_t kDeterministic = 4;
constexpr uint32_t kTf32 = 8;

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

  uint32_t Read() const {
    const void* settings = context();
    return kAnswered | (benchmark(settings) ? kBenchmark : 0) |
           (cudnn_only(settings) || all(settings) ? kDeterministic : 0);
  }

  const void* (*context)() = nullptr;
  Getter benchmark = nullptr;
  Getter cudnn_only = nullptr;
  Getter all = nullptr;
};

Getters getters;
bool has_getters = false;
SwitchReader ask_python = nullptr;
std::atomic<int64_t> workspace_limit = -1;

}  // namespace

void SetSwitchReader(SwitchReader reader) {
  ask_python = reader;
  has_getters = getters.Bind().ok();
}

void SetWorkspaceLimit(int64_t bytes) { workspace_limit = bytes; }

Switches ReadSwitches(bool for_float32) {
  uint32_t bits = 0;
  // The getters for TF32 change from one version to the next.
  if (has_getters && !for_float32) {
    bits = getters.Read();
  } else {
    ask_python(&bits);
  }
  if ((bits & kAnswered) == 0) {
    throw std::runtime_error("interrupted while reading PyTorch's switches");
  }
  const bool deterministic = (bits & kDeterministic) != 0;
  return {.search = (bits & kBenchmark) != 0 && !deterministic,
          .deterministic = deterministic,
          .tensor_cores = !for_float32 || (bits & kTf32) != 0,
          .workspace_limit = workspace_limit};
}

}  // namespace portafilter::torch
