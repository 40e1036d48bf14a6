// The element types of tensors.
#ifndef PORTAFILTER_CORE_DATA_TYPE_H_
#define PORTAFILTER_CORE_DATA_TYPE_H_

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "core/float16.h"

namespace portafilter {

enum class DataType {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kInt64,
  kBool,
};

constexpr bool IsFloat(DataType type) { return type <= DataType::kBFloat16; }

// Of double, float, Half or BFloat16.
template <typename T>
inline constexpr DataType kFloatTypeOf =
    std::is_same_v<T, double>  ? DataType::kFloat64
    : std::is_same_v<T, float> ? DataType::kFloat32
    : std::is_same_v<T, Half>  ? DataType::kFloat16
                               : DataType::kBFloat16;

// A caller has checked its types, so this is a fault of the program. The
// library's entry points turn it into an error.
[[noreturn]] void ThrowUnexpectedType(DataType type);

// Calls `body` with a zero of that one of the C++ types which `type` stands
// for.
template <typename First, typename... Others, typename Body>
auto DispatchAmong(DataType type, const Body& body) {
  if (type == kFloatTypeOf<First>) return body(First{});
  if constexpr (sizeof...(Others) > 0) {
    return DispatchAmong<Others...>(type, body);
  } else {
    ThrowUnexpectedType(type);
  }
}

// Among the float types:
//   DispatchFloat(type, [&]<typename T>(T) { return Sum<T>(data); });
template <typename Body>
auto DispatchFloat(DataType type, const Body& body) {
  return DispatchAmong<float, Half, BFloat16, double>(type, body);
}

// Likewise for any type. A bool is a byte, as a file may hold any bits in one.
template <typename Body>
auto DispatchType(DataType type, const Body& body) {
  switch (type) {
    case DataType::kInt8:
      return body(int8_t{});
    case DataType::kUint8:
    case DataType::kBool:
      return body(uint8_t{});
    case DataType::kInt16:
      return body(int16_t{});
    case DataType::kUint16:
      return body(uint16_t{});
    case DataType::kInt32:
      return body(int32_t{});
    case DataType::kInt64:
      return body(int64_t{});
    default:
      return DispatchFloat(type, body);
  }
}

inline size_t SizeOf(DataType type) {
  return DispatchType(type, [](auto value) { return sizeof(value); });
}

// NumPy's name: "float32", "bfloat16", "int64".
std::string_view NameOf(DataType type);

std::ostream& operator<<(std::ostream& out, DataType type);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_DATA_TYPE_H_
