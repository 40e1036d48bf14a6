#include "core/cuda/cudnn_descriptor.h"

#include <algorithm>

#include "core/cuda/cudnn_library.h"
#include "glog/logging.h"

namespace portafilter {

CudnnDescriptor::State::~State() {
  if (descriptor == nullptr) return;
  const Status destroyed = PF_CUDNN(cudnnBackendDestroyDescriptor, descriptor);
  LOG_IF(WARNING, !destroyed.ok()) << destroyed;
}

CudnnDescriptor::CudnnDescriptor(cudnnBackendDescriptorType_t kind)
    : state_(std::make_shared<State>()) {
  state_->status =
      PF_CUDNN(cudnnBackendCreateDescriptor, kind, &state_->descriptor);
}

CudnnDescriptor& CudnnDescriptor::SetArray(Name name, Type type, size_t count,
                                           const void* values) {
  if (state_->status.ok()) {
    state_->status = PF_CUDNN(cudnnBackendSetAttribute, get(), name, type,
                              static_cast<int64_t>(count), values)
                         .WithContext("attribute ", static_cast<int>(name));
  }
  return *this;
}

CudnnDescriptor& CudnnDescriptor::SetDescriptors(
    Name name, const std::vector<CudnnDescriptor>& values) {
  std::vector<cudnnBackendDescriptor_t> raw;
  for (const CudnnDescriptor& value : values) {
    raw.push_back(value.get());
    state_->parts.push_back(value);
  }
  return SetArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw.size(),
                  static_cast<const void*>(raw.data()));
}

StatusOr<CudnnDescriptor> CudnnDescriptor::Finalize() {
  PF_RETURN_IF_ERROR(state_->status);
  PF_RETURN_IF_ERROR(PF_CUDNN(cudnnBackendFinalize, get()));
  return *this;
}

StatusOr<int64_t> CudnnDescriptor::GetRaw(Name name, Type type, int64_t most,
                                          void* values) const {
  int64_t count = 0;
  PF_RETURN_IF_ERROR(PF_CUDNN(cudnnBackendGetAttribute, get(), name, type, most,
                              &count, values)
                         .WithContext("attribute ", static_cast<int>(name)));
  return std::min(count, most);
}

StatusOr<std::vector<CudnnDescriptor>> CudnnDescriptor::GetDescriptors(
    Name name, cudnnBackendDescriptorType_t kind, int64_t most) const {
  // cuDNN fills descriptors that the caller has created.
  std::vector<CudnnDescriptor> results;
  std::vector<cudnnBackendDescriptor_t> raw;
  for (int64_t i = 0; i < most; ++i) {
    const CudnnDescriptor& result = results.emplace_back(kind);
    PF_RETURN_IF_ERROR(result.state_->status);
    result.state_->parts.push_back(*this);
    raw.push_back(result.get());
  }
  PF_ASSIGN_OR_RETURN(const int64_t count,
                      GetRaw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                             static_cast<void*>(raw.data())));
  results.erase(results.begin() + count, results.end());
  return results;
}

}  // namespace portafilter
