// What is known of a tensor before the net runs. Any part may be unknown.
#ifndef PORTAFILTER_GRAPH_VALUE_TYPE_H_
#define PORTAFILTER_GRAPH_VALUE_TYPE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/schema.h"

namespace portafilter {

inline constexpr int64_t kUnknownSize = -1;

struct ValueType {
  // The spec's `values` count only `with_sizes`.
  static ValueType Of(const TensorSpec& spec, bool with_sizes = false) {
    ValueType type = {spec.type, spec.shape};
    if (with_sizes) type.sizes = spec.values;
    return type;
  }

  std::optional<size_t> rank() const {
    return shape ? std::optional(shape->size()) : std::nullopt;
  }
  bool HasAllSizes() const {
    return shape && std::count(shape->begin(), shape->end(), kUnknownSize) == 0;
  }
  bool IsComplete() const { return element && HasAllSizes(); }

  std::optional<DataType> element;
  // Absent if even the rank is unknown. A size may be kUnknownSize.
  std::optional<Shape> shape;
  // The elements, of an integer tensor that decides shapes.
  std::optional<std::vector<int64_t>> sizes;
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_VALUE_TYPE_H_
