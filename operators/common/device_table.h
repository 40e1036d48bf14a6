// A table that an operator computes on the host, and its kernel reads.
#ifndef PORTAFILTER_OPERATORS_COMMON_DEVICE_TABLE_H_
#define PORTAFILTER_OPERATORS_COMMON_DEVICE_TABLE_H_

#include <cstdint>
#include <vector>

#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// Only the first run with some shapes uploads it, so later ones can be
// replayed.
class DeviceTable {
 public:
  bool is_filled() const { return is_filled_; }
  void Clear() { is_filled_ = false; }

  template <typename T>
  Status Fill(const Context& context, const std::vector<T>& entries) {
    PF_RETURN_IF_ERROR(memory_.Resize(
        DataType::kUint8, {static_cast<int64_t>(entries.size() * sizeof(T))},
        context.device));
    if (!entries.empty()) {
      PF_RETURN_IF_ERROR(RuntimeOf(context.device)
                             .Copy(memory_.mutable_data(), entries.data(),
                                   memory_.bytes(), context.stream));
    }
    is_filled_ = true;
    return OkStatus();
  }

  const void* data() const { return memory_.data(); }

 private:
  Tensor memory_;
  bool is_filled_ = false;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_DEVICE_TABLE_H_
