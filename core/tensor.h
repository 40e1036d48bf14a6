// A dense, row-major array on one device.
#ifndef PORTAFILTER_CORE_TENSOR_H_
#define PORTAFILTER_CORE_TENSOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/data_type.h"
#include "core/device.h"
#include "core/shape.h"
#include "core/status.h"

namespace portafilter {

// Owns its memory, or borrows a host's. Move-only: copies are explicit. Several
// threads may read one tensor while none writes it.
class Tensor {
 public:
  // Holds nothing until it is resized or assigned to.
  Tensor() = default;
  Tensor(Tensor&&) = default;
  Tensor& operator=(Tensor&&) = default;

  // The elements are not initialized.
  static StatusOr<Tensor> Create(DataType type, const Shape& shape,
                                 Device device = Device::Cpu());

  // Rounds `values`, one per element, to `type`.
  static StatusOr<Tensor> FromValues(DataType type, const Shape& shape,
                                     std::span<const double> values,
                                     Device device = Device::Cpu());

  // Views the caller's memory, which must outlive the tensor and be aligned to
  // the element size. Such a tensor cannot grow.
  static StatusOr<Tensor> Borrow(void* data, DataType type, const Shape& shape,
                                 Device device);

  // Keeps the memory, and so the bytes, if it is on `device` and large enough.
  // On failure the tensor is unchanged.
  Status Resize(DataType type, const Shape& shape, Device device);

  // Both first wait for the work on `stream`, and return when they are done.
  StatusOr<Tensor> CopyTo(Device device, Stream stream = nullptr) const;
  StatusOr<std::vector<double>> ToValues(Stream stream = nullptr) const;

  bool defined() const { return memory_ != nullptr; }
  DataType type() const { return type_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * SizeOf(type_); }

  // T must be void or the C++ type of the elements.
  template <typename T = void>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <typename T = void>
  T* mutable_data() {
    return static_cast<T*>(data_);
  }

 private:
  DataType type_ = DataType::kFloat32;
  Device device_;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  size_t capacity_ = 0;
  bool borrowed_ = false;
  std::shared_ptr<void> memory_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_TENSOR_H_
