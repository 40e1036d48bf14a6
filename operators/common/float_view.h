// Small float arrays whose type is known only at run time, for jobs.
#ifndef PORTAFILTER_OPERATORS_COMMON_FLOAT_VIEW_H_
#define PORTAFILTER_OPERATORS_COMMON_FLOAT_VIEW_H_

#include <cmath>
#include <cstdint>

#include "core/data_type.h"
#include "core/host_device.h"

namespace portafilter {

// With these, a kernel is compiled once for all the types of its parameters.
// `data` is null for an array that is absent.

struct FloatReader {
  template <typename V = double>
  PF_HOST_DEVICE V Get(int64_t i) const {
    switch (type) {
      case DataType::kFloat64:
        return static_cast<V>(static_cast<const double*>(data)[i]);
      case DataType::kFloat16:
        return static_cast<const Half*>(data)[i];
      case DataType::kBFloat16:
        return static_cast<const BFloat16*>(data)[i];
      case DataType::kFloat32:
        return static_cast<const float*>(data)[i];
      default:
        return NAN;
    }
  }

  PF_HOST_DEVICE double GetOr(int64_t i, double absent) const {
    return data == nullptr ? absent : Get(i);
  }

  DataType type = DataType::kFloat32;
  const void* data = nullptr;
};

struct FloatWriter {
  template <typename V>
  PF_HOST_DEVICE void Set(int64_t i, V value) const {
    const auto single = static_cast<float>(value);
    switch (type) {
      case DataType::kFloat64:
        static_cast<double*>(data)[i] = static_cast<double>(value);
        break;
      case DataType::kFloat16:
        static_cast<Half*>(data)[i] = Half(single);
        break;
      case DataType::kBFloat16:
        static_cast<BFloat16*>(data)[i] = BFloat16(single);
        break;
      case DataType::kFloat32:
        static_cast<float*>(data)[i] = single;
        break;
      default:
        break;
    }
  }

  DataType type = DataType::kFloat32;
  void* data = nullptr;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_FLOAT_VIEW_H_
