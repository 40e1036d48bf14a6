// Takes the place of runtime.cc in a build without the CUDA toolkit.
#include "core/cuda/runtime.h"

namespace portafilter {
namespace {

Status Absent() {
  return Unavailable("this build has no CUDA support (it was built without ",
                     "the CUDA toolkit)");
}

class AbsentRuntime final : public DeviceRuntime {
 public:
  Status CheckUsable(int /*index*/) const override { return Absent(); }
  StatusOr<int> ExchangeCurrent(int /*index*/) const override {
    return Absent();
  }
  StatusOr<std::shared_ptr<void>> Allocate(int /*index*/,
                                           size_t /*bytes*/) const override {
    return Absent();
  }
  Status Copy(void* /*to*/, const void* /*from*/, size_t /*bytes*/,
              Stream /*stream*/) const override {
    return Absent();
  }
  Status FillBytes(void* /*to*/, int /*byte*/, size_t /*bytes*/,
                   Stream /*stream*/) const override {
    return Absent();
  }
  Status Synchronize(Stream /*stream*/) const override { return Absent(); }
};

}  // namespace

const DeviceRuntime& CudaRuntime() {
  static const auto* const runtime = new AbsentRuntime;
  return *runtime;
}

const StatusOr<CudaInfo>& QueryCuda() {
  static const auto* const info = new StatusOr<CudaInfo>(Absent());
  return *info;
}

const StatusOr<CudnnInfo>& QueryCudnn() {
  static const auto* const info = new StatusOr<CudnnInfo>(Absent());
  return *info;
}

}  // namespace portafilter
