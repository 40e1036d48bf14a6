// How arguments name types: by their numbers in TensorProto.DataType.
#ifndef PORTAFILTER_OPERATORS_COMMON_TYPE_NUMBERS_H_
#define PORTAFILTER_OPERATORS_COMMON_TYPE_NUMBERS_H_

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/data_type.h"
#include "core/strings.h"

namespace portafilter {

inline constexpr std::pair<int, DataType> kTypeNumbers[] = {
    {1, DataType::kFloat32},  {2, DataType::kInt32},
    {5, DataType::kBool},     {6, DataType::kUint8},
    {7, DataType::kInt8},     {8, DataType::kUint16},
    {9, DataType::kInt16},    {10, DataType::kInt64},
    {12, DataType::kFloat16}, {13, DataType::kFloat64},
    {16, DataType::kBFloat16}};

inline int NumberOf(DataType type) {
  return std::ranges::find(kTypeNumbers, type,
                           &std::pair<int, DataType>::second)
      ->first;
}

// "1 (float32), 2 (int32)" and so on.
inline std::string ListTypeNumbers() {
  std::vector<std::string> choices;
  for (const auto& [number, type] : kTypeNumbers) {
    choices.push_back(StrCat(number, " (", type, ")"));
  }
  return StrJoin(choices, ", ");
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_TYPE_NUMBERS_H_
