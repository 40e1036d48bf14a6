#include "core/cuda/cublas_lt_library.h"

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/cuda/check.h"
#include "core/cuda/runtime.h"
#include "core/cuda/shared_library.h"

namespace portafilter {
namespace {

constexpr int kCudaMajor = CUDART_VERSION / 1000;

// cuDNN loads cuBLASLt too, so the copy that came with it goes first. pip puts
// that in a neighbouring package.
std::vector<std::string> Folders() {
  std::vector<std::string> folders;
  if (const StatusOr<CudnnInfo>& cudnn = QueryCudnn(); cudnn.ok()) {
    const std::string beside = cudnn->path.substr(0, cudnn->path.rfind('/'));
    folders = {StrCat(beside, "/../../cu", kCudaMajor, "/lib"),
               StrCat(beside, "/../../cublas/lib"), beside};
  }
  const std::vector<std::string> toolkit = LibraryFoldersUnder("CUDA_HOME");
  folders.insert(folders.end(), toolkit.begin(), toolkit.end());
  return folders;
}

Status Load(CublasLtLibrary& functions) {
  const auto library =
      SharedLibrary::Open(StrCat("libcublasLt.so.", kCudaMajor), Folders());
  if (!library.ok()) {
    return Unavailable("no cuBLASLt: ", library.status(),
                       " (set CUDA_HOME to the folder that holds its lib/)");
  }
#define PF_BIND_FUNCTION(name) \
  PF_RETURN_IF_ERROR(library->Bind(#name, functions.name));
  PF_FOR_EACH_CUBLAS_LT_FUNCTION(PF_BIND_FUNCTION)
#undef PF_BIND_FUNCTION
  return OkStatus();
}

CublasLtLibrary& Library() {
  static CublasLtLibrary library;
  return library;
}

}  // namespace

const Status& LoadCublasLt() {
  static const auto* const status = new Status(Load(Library()));
  return *status;
}

const CublasLtLibrary& CublasLt() { return Library(); }

Status CublasLtStatus(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return OkStatus();
  StatusCode code = StatusCode::kInternal;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) code = StatusCode::kUnsupported;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) code = StatusCode::kOutOfMemory;
  return {
      code,
      StrCat(call, " failed: ", CublasLt().cublasLtGetStatusString(status))};
}

// Threads may share a handle. None is ever destroyed, since cublasLtDestroy
// waits for the whole device, which invalidates any thread's capture.
StatusOr<cublasLtHandle_t> CurrentCublasLtHandle() {
  static auto* const mutex = new std::mutex;
  static auto* const handles = new std::map<int, cublasLtHandle_t>;
  if (!LoadCublasLt().ok()) return LoadCublasLt();
  int device = 0;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDevice, &device));
  const std::lock_guard lock(*mutex);
  cublasLtHandle_t& handle = (*handles)[device];
  if (handle == nullptr) {
    PF_RETURN_IF_ERROR(PF_CUBLAS_LT(cublasLtCreate, &handle));
  }
  return handle;
}

}  // namespace portafilter
