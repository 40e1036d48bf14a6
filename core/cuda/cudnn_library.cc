#include "core/cuda/cudnn_library.h"

#include <array>

#include "core/cuda/runtime.h"
#include "core/cuda/shared_library.h"
#include "core/log.h"

namespace portafilter {
namespace {

// The first that takes tensors of over 2^31 elements.
constexpr size_t kMinVersion = 90300;

// Finds another major version, so that the message can name it.
Status ExplainAbsence(const Status& failure,
                      const std::vector<std::string>& folders) {
  for (const int major : {10, 8, 7}) {
    const auto other =
        SharedLibrary::Open(StrCat("libcudnn.so.", major), folders);
    if (other.ok()) {
      return Unavailable("cuDNN ", major, " at ", other->path(),
                         " is not supported; install cuDNN 9");
    }
  }
  return Unavailable("no cuDNN 9: ", failure,
                     " (set CUDNN_PATH to the folder that holds its lib/)");
}

Status Load(CudnnLibrary& cudnn) {
  const std::vector<std::string> folders = LibraryFoldersUnder("CUDNN_PATH");
  const auto library = SharedLibrary::Open("libcudnn.so.9", folders);
  if (!library.ok()) return ExplainAbsence(library.status(), folders);
  cudnn.path = library->path();
  if (!folders.empty() && !cudnn.path.starts_with(folders.back())) {
    WarnOnce(StrCat("using cuDNN at ", cudnn.path, ", not CUDNN_PATH's"));
  }

  decltype(&cudnnGetVersion) get_version = nullptr;
  PF_RETURN_IF_ERROR(library->Bind("cudnnGetVersion", get_version));
  cudnn.version = get_version();
  PF_RETURN_IF_ERROR(CheckCudnnVersion(cudnn.version).WithContext(cudnn.path));

#define PF_BIND_FUNCTION(name) \
  PF_RETURN_IF_ERROR(library->Bind(#name, cudnn.name));
  PF_FOR_EACH_CUDNN_FUNCTION(PF_BIND_FUNCTION)
#undef PF_BIND_FUNCTION
  return OkStatus();
}

CudnnLibrary& Library() {
  static auto* const library = new CudnnLibrary;
  return *library;
}

}  // namespace

const Status& LoadCudnn() {
  static const auto* const status = new Status(Load(Library()));
  return *status;
}

const CudnnLibrary& Cudnn() { return Library(); }

Status CheckCudnnVersion(size_t version) {
  if (version >= kMinVersion && version / 10000 == 9) return OkStatus();
  return Unavailable("cuDNN ", FormatCudnnVersion(version),
                     " is not supported; expected ",
                     FormatCudnnVersion(kMinVersion), " or a later 9.x");
}

Status CudnnStatus(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return OkStatus();
  std::array<char, 1024> reason{};
  Cudnn().cudnnGetLastErrorString(reason.data(), reason.size());
  StatusCode code = StatusCode::kInternal;
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
    code = StatusCode::kUnsupported;
  } else if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
             status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED) {
    code = StatusCode::kOutOfMemory;
  }
  return {code,
          StrCat(call, " failed: ", Cudnn().cudnnGetErrorString(status),
                 reason[0] == '\0' ? "" : StrCat(" (", reason.data(), ")"))};
}

cudnnDataType_t ToCudnn(DataType type) {
  switch (type) {
    case DataType::kFloat64:
      return CUDNN_DATA_DOUBLE;
    case DataType::kFloat16:
      return CUDNN_DATA_HALF;
    case DataType::kBFloat16:
      return CUDNN_DATA_BFLOAT16;
    case DataType::kFloat32:
      return CUDNN_DATA_FLOAT;
    default:
      ThrowUnexpectedType(type);
  }
}

}  // namespace portafilter
