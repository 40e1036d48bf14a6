// Arrays of any type, known only at run time, for jobs. Their elements come and
// go as double or int64_t, so that two kernels serve all types.
#ifndef PORTAFILTER_OPERATORS_COMMON_NUMBER_VIEW_H_
#define PORTAFILTER_OPERATORS_COMMON_NUMBER_VIEW_H_

#include <cstdint>
#include <limits>
#include <type_traits>

#include "operators/common/float_view.h"

namespace portafilter {

struct NumberReader {
  PF_HOST_DEVICE bool holds_floats() const {
    return type <= DataType::kBFloat16;
  }

  // Floats must be read as double.
  template <typename V>
  PF_HOST_DEVICE V Get(int64_t i) const {
    switch (type) {
      case DataType::kInt64:
        return static_cast<V>(static_cast<const int64_t*>(data)[i]);
      case DataType::kInt32:
        return static_cast<const int32_t*>(data)[i];
      case DataType::kInt16:
        return static_cast<const int16_t*>(data)[i];
      case DataType::kUint16:
        return static_cast<const uint16_t*>(data)[i];
      case DataType::kInt8:
        return static_cast<const int8_t*>(data)[i];
      case DataType::kUint8:
        return static_cast<const uint8_t*>(data)[i];
      case DataType::kBool:
        return static_cast<const uint8_t*>(data)[i] != 0;
      default:
        return static_cast<V>(FloatReader{type, data}.Get(i));
    }
  }

  DataType type;
  const void* data;
};

struct NumberWriter {
  // An integer wraps. A float is limited to an integer's range, and NaN is 0.
  template <typename V>
  PF_HOST_DEVICE void Set(int64_t i, V value) const {
    switch (type) {
      case DataType::kInt64:
        return Store<int64_t>(i, value);
      case DataType::kInt32:
        return Store<int32_t>(i, value);
      case DataType::kInt16:
        return Store<int16_t>(i, value);
      case DataType::kUint16:
        return Store<uint16_t>(i, value);
      case DataType::kInt8:
        return Store<int8_t>(i, value);
      case DataType::kUint8:
        return Store<uint8_t>(i, value);
      case DataType::kBool:
        return Store<uint8_t>(i, int64_t{value != 0});
      default:
        return FloatWriter{type, data}.Set(i, value);
    }
  }

  template <typename T, typename V>
  PF_HOST_DEVICE void Store(int64_t i, V value) const {
    T& element = static_cast<T*>(data)[i];
    if constexpr (std::is_floating_point_v<V>) {
      constexpr T kLeast = std::numeric_limits<T>::min();
      constexpr T kMost = std::numeric_limits<T>::max();
      if (!(value > static_cast<V>(kLeast) && value < static_cast<V>(kMost))) {
        element = value > 0 ? kMost : (value < 0 ? kLeast : 0);
        return;
      }
    }
    element = static_cast<T>(value);
  }

  DataType type;
  void* data;
};

// Integers wrap, where C++ leaves an overflow undefined.
template <typename V>
PF_HOST_DEVICE auto Wrapping(V value) {
  if constexpr (std::is_integral_v<V>) {
    return static_cast<uint64_t>(value);
  } else {
    return value;
  }
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_NUMBER_VIEW_H_
