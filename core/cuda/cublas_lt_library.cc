#include "core/cuda/cublas_lt_library.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/cuda/check.h"
#include "core/cuda/runtime.h"
#include "core/cuda/shared_library.h"
#include "core/thread_owned.h"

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

StatusOr<cublasLtHandle_t> CurrentCublasLtHandle() {
  thread_local ThreadOwned<std::map<int, std::shared_ptr<cublasLtContext>>>
      handles;
  if (!LoadCublasLt().ok()) return LoadCublasLt();
  int device = 0;
  PF_RETURN_IF_ERROR(PF_CUDA(cudaGetDevice, &device));
  std::shared_ptr<cublasLtContext>& handle = (*handles)[device];
  if (handle == nullptr) {
    cublasLtHandle_t created = nullptr;
    PF_RETURN_IF_ERROR(PF_CUBLAS_LT(cublasLtCreate, &created));
    handle.reset(created, CublasLt().cublasLtDestroy);
  }
  return handle.get();
}

}  // namespace portafilter
