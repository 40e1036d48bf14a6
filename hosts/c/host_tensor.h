// A host's tensor, checked, and the conversions to and from DLPack's terms.
#ifndef PORTAFILTER_HOSTS_C_HOST_TENSOR_H_
#define PORTAFILTER_HOSTS_C_HOST_TENSOR_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/schema.h"
#include "core/status.h"
#include "core/tensor.h"
#include "hosts/c/portafilter.h"

namespace portafilter {

StatusOr<Device> DeviceOf(pf_device device);
StatusOr<DataType> TypeOf(pf_dtype dtype);

StatusOr<TensorSpec> SpecOf(const pf_spec& spec);
StatusOr<TensorSpec> SpecOf(const pf_tensor& tensor);
// Quicker than a comparison with that, as it allocates nothing.
bool HasSpec(const pf_tensor& tensor, const TensorSpec& spec);

pf_device ToC(Device device);
pf_spec ToC(const TensorSpec& spec);
// Both point to the argument's shape. The first has no data.
pf_tensor ToC(const TensorSpec& spec, Device device);
pf_tensor ToC(const Tensor& tensor);

// The same memory, for a reader.
StatusOr<Tensor> Borrow(const Tensor& tensor);

struct HostTensor {
  static StatusOr<HostTensor> Of(const pf_tensor& tensor);
  static HostTensor Of(const Tensor& tensor);

  // Makes it the view of another tensor of the same spec.
  Status MoveTo(const pf_tensor& tensor);

  // Whether Tensor::Borrow can take it as it lies.
  bool dense() const {
    return packed && reinterpret_cast<uintptr_t>(data) % SizeOf(spec.type) == 0;
  }

  // Whether the ranges from each one's first byte to its last meet.
  bool MayOverlap(const HostTensor& other) const {
    return device == other.device && begin < other.end && other.begin < end;
  }

  // Refuses a view that repeats an element, as a broadcast does.
  Status CheckWritable() const;

  TensorSpec spec;
  Device device;
  std::byte* data = nullptr;  // The element at index 0. Null if there is none.
  std::array<int64_t, kMaxRank> byte_strides = {};
  bool packed = true;  // Row-major, with no gaps.
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

}  // namespace portafilter

#endif  // PORTAFILTER_HOSTS_C_HOST_TENSOR_H_
