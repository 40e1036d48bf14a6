// RAII for the descriptors of cuDNN's graph (backend) API.
#ifndef PORTAFILTER_CORE_CUDA_CUDNN_DESCRIPTOR_H_
#define PORTAFILTER_CORE_CUDA_CUDNN_DESCRIPTOR_H_

#include <cudnn.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/status.h"

namespace portafilter {

// Setters chain, and Finalize reports the first that failed. Copies share the
// descriptor, which keeps alive the descriptors that were set on it.
class CudnnDescriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit CudnnDescriptor(cudnnBackendDescriptorType_t kind);

  template <typename T>
  CudnnDescriptor& Set(Name name, Type type, const T& value) {
    return SetArray(name, type, 1, static_cast<const void*>(&value));
  }
  CudnnDescriptor& SetArray(Name name, Type type, size_t count,
                            const void* values);
  CudnnDescriptor& SetInts(Name name, const std::vector<int64_t>& values) {
    return SetArray(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  CudnnDescriptor& SetDescriptors(Name name,
                                  const std::vector<CudnnDescriptor>& values);

  StatusOr<CudnnDescriptor> Finalize();

  // Reads up to `most` values.
  template <typename T>
  StatusOr<std::vector<T>> GetArray(Name name, Type type, int64_t most) const {
    std::vector<T> values(most);
    PF_ASSIGN_OR_RETURN(const int64_t count,
                        GetRaw(name, type, most, values.data()));
    values.resize(count);
    return values;
  }
  template <typename T>
  StatusOr<T> Get(Name name, Type type) const {
    T value{};
    PF_RETURN_IF_ERROR(GetRaw(name, type, 1, &value).status());
    return value;
  }
  StatusOr<int64_t> GetInt(Name name) const {
    return Get<int64_t>(name, CUDNN_TYPE_INT64);
  }
  StatusOr<std::vector<CudnnDescriptor>> GetDescriptors(
      Name name, cudnnBackendDescriptorType_t kind, int64_t most) const;

  cudnnBackendDescriptor_t get() const { return state_->descriptor; }

 private:
  struct State {
    ~State();

    cudnnBackendDescriptor_t descriptor = nullptr;
    Status status;
    std::vector<CudnnDescriptor> parts;
  };

  StatusOr<int64_t> GetRaw(Name name, Type type, int64_t most,
                           void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_CUDA_CUDNN_DESCRIPTOR_H_
