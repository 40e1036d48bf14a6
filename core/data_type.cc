#include "core/data_type.h"

#include <array>
#include <stdexcept>
#include <string>

namespace portafilter {

void ThrowUnexpectedType(DataType type) {
  throw std::invalid_argument("there is no code for the type " +
                              std::string(NameOf(type)));
}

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
