#include "core/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace portafilter {

Status CheckShape(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("a shape has ", shape.size(), " axes; the limit is ",
                           kMaxRank);
  }
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) {
      return InvalidArgument("shape ", ShapeToString(shape),
                             " has a negative size");
    }
    if (size > kMaxElements / elements) {
      return InvalidArgument("shape ", ShapeToString(shape),
                             " is over the limit of 2^48 elements");
    }
    elements *= std::max<int64_t>(size, 1);
  }
  return OkStatus();
}

int64_t NumElements(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies<>());
}

std::string ShapeToString(std::span<const int64_t> shape) {
  return StrCat("[", StrJoin(shape, ", "), "]");
}

}  // namespace portafilter
