#include "core/data_type.h"

#include <array>

namespace portafilter {

std::string_view NameOf(DataType type) {
  constexpr std::array kNames = {"float32", "float64", "float16", "bfloat16",
                                 "int8",    "uint8",   "int16",   "uint16",
                                 "int32",   "int64",   "bool"};
  return kNames[static_cast<size_t>(type)];
}

std::ostream& operator<<(std::ostream& out, DataType type) {
  return out << NameOf(type);
}

}  // namespace portafilter
