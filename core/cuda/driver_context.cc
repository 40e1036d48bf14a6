#include "core/cuda/driver_context.h"

#include <cuda.h>

#include <map>
#include <mutex>

#include "core/cuda/shared_library.h"

namespace portafilter {
namespace {

#define PF_FOR_EACH_DRIVER_FUNCTION(F) \
  F(cuCtxGetCurrent)                   \
  F(cuCtxSetCurrent)                   \
  F(cuDeviceGet)                       \
  F(cuDevicePrimaryCtxRetain)          \
  F(cuGetErrorString)

struct Driver {
  Status Check(CUresult result, const char* call) const {
    if (result == CUDA_SUCCESS) return OkStatus();
    const char* text = nullptr;
    if (cuGetErrorString(result, &text) != CUDA_SUCCESS) text = "unknown error";
    return {result == CUDA_ERROR_OUT_OF_MEMORY ? StatusCode::kOutOfMemory
                                               : StatusCode::kInternal,
            StrCat(call, " failed: ", text)};
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define PF_DECLARE(name) decltype(&::name) name = nullptr;
  PF_FOR_EACH_DRIVER_FUNCTION(PF_DECLARE)
#undef PF_DECLARE
};

StatusOr<Driver> BindDriver() {
  PF_ASSIGN_OR_RETURN(const SharedLibrary library,
                      SharedLibrary::Open("libcuda.so.1", {}));
  Driver driver;
#define PF_BIND(name) PF_RETURN_IF_ERROR(library.Bind(#name, driver.name));
  PF_FOR_EACH_DRIVER_FUNCTION(PF_BIND)
#undef PF_BIND
  return driver;
}

const StatusOr<Driver>& TheDriver() {
  static const auto* const driver = new StatusOr<Driver>(BindDriver());
  return *driver;
}

#define PF_DRIVER(function, ...)                                           \
  (TheDriver().ok()                                                        \
       ? TheDriver()->Check(TheDriver()->function(__VA_ARGS__), #function) \
       : TheDriver().status())

}  // namespace

StatusOr<DriverContext> ExchangeContext(DriverContext context) {
  DriverContext last = nullptr;
  PF_RETURN_IF_ERROR(PF_DRIVER(cuCtxGetCurrent, &last));
  PF_RETURN_IF_ERROR(PF_DRIVER(cuCtxSetCurrent, context));
  return last;
}

StatusOr<DriverContext> PrimaryContext(int index) {
  static auto* const mutex = new std::mutex;
  static auto* const retained = new std::map<int, DriverContext>;
  const std::lock_guard lock(*mutex);
  if (!retained->contains(index)) {
    CUdevice device = 0;
    DriverContext context = nullptr;
    PF_RETURN_IF_ERROR(PF_DRIVER(cuDeviceGet, &device, index));
    PF_RETURN_IF_ERROR(PF_DRIVER(cuDevicePrimaryCtxRetain, &context, device));
    retained->emplace(index, context);
  }
  return retained->at(index);
}

}  // namespace portafilter
