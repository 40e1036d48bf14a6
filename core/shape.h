// Tensor shapes and the limits on them.
#ifndef PORTAFILTER_CORE_SHAPE_H_
#define PORTAFILTER_CORE_SHAPE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/status.h"

namespace portafilter {

using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 16;
// Far above any memory, and far enough below 2^63 that byte counts are safe.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// OK if no size is negative and the limits hold. Zero sizes count as one here,
// so that the product of any of a valid shape's sizes is safe.
Status CheckShape(std::span<const int64_t> shape);

// The product of the sizes of (a part of) a valid shape.
int64_t NumElements(std::span<const int64_t> shape);

// "[2, 3, 4]".
std::string ShapeToString(std::span<const int64_t> shape);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_SHAPE_H_
