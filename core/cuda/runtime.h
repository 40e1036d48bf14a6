// The DeviceRuntime of CUDA, and facts about the GPUs. A build without CUDA has
// them too: there they fail with a message that says so.
#ifndef PORTAFILTER_CORE_CUDA_RUNTIME_H_
#define PORTAFILTER_CORE_CUDA_RUNTIME_H_

#include <cstddef>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/status.h"

namespace portafilter {

const DeviceRuntime& CudaRuntime();

struct GpuInfo {
  std::string name;
  int compute_capability = 0;  // 90 for 9.0.
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  size_t l2_cache_bytes = 0;
  size_t max_shared_bytes = 0;  // For one block that opts in.
};

struct CudaInfo {
  int driver_version = 0;  // 13000 for CUDA 13.0.
  int runtime_version = 0;
  std::vector<GpuInfo> gpus;  // At least one.
};

struct CudnnInfo {
  size_t version = 0;  // 91900 for 9.19.0.
  std::string path;
};

// Both are found once per process. An error says why there is none.
const StatusOr<CudaInfo>& QueryCuda();
const StatusOr<CudnnInfo>& QueryCudnn();

// "9.19.0".
inline std::string FormatCudnnVersion(size_t version) {
  return StrCat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

// "13.0".
inline std::string FormatCudaVersion(int version) {
  return StrCat(version / 1000, ".", version % 1000 / 10);
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_RUNTIME_H_
