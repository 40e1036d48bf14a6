// Versions, devices, and the caches that belong to the whole process.
#include "hosts/c/boundary.h"
#include "hosts/c/host_tensor.h"
#include "hosts/c/log_sink.h"
#include "hosts/c/runtime.h"

#ifdef PORTAFILTER_HAVE_CUDA
#include "core/cuda/cudnn_state.h"
#include "operators/conv/gpu_conv.h"
#endif

namespace pf = portafilter;

const char* pf_version() { return PF_VERSION; }

uint32_t pf_api_version() { return PF_API_VERSION; }

pf_error* pf_device_check(pf_device device) {
  return pf::Guard([&] {
    pf::StartLog();
    PF_ASSIGN_OR_RETURN(const pf::Device known, pf::DeviceOf(device));
    return pf::CheckUsable(known);
  });
}

pf_error* pf_synchronize(pf_device device, void* stream) {
  return pf::Guard([&] {
    PF_ASSIGN_OR_RETURN(const pf::Device known, pf::DeviceOf(device));
    return pf::Synchronize(pf::ContextOf(known, stream));
  });
}

#ifdef PORTAFILTER_HAVE_CUDA

uint32_t pf_cuda_version() { return CUDART_VERSION; }

pf_error* pf_set_tuning_file(const char* path) {
  return pf::Guard([&] {
    pf::SetGpuTuningFile(path == nullptr ? pf::DefaultTuningFilePath() : path);
    return pf::OkStatus();
  });
}

size_t pf_workspace_bytes() { return pf::CuDNNState::AllWorkspaceBytes(); }

pf_error* pf_release_caches() {
  return pf::Guard([] {
    pf::DropGpuPlans();
    return pf::CuDNNState::FreeAllWorkspaces();
  });
}

#else

uint32_t pf_cuda_version() { return 0; }
pf_error* pf_set_tuning_file(const char* /*path*/) { return nullptr; }
size_t pf_workspace_bytes() { return 0; }
pf_error* pf_release_caches() { return nullptr; }

#endif

pf_error* pf_shutdown() {
  pf_error* error = pf_release_caches();
#ifdef PORTAFILTER_HAVE_CUDA
  pf::CuDNNState::DestroyThoseOfThisThread();
#endif
  pf_set_log_sink(nullptr, nullptr);
  return error;
}
