#include "operators/common/axes.h"

#include <algorithm>

#include "operators/common/window.h"

namespace portafilter {

int StoredAxis(Order order, int axis, int rank) {
  if (order == Order::kNchw || axis == 0) return axis;
  return axis == 1 ? rank - 1 : axis - 1;
}

ArgSpec StorageArgSpec() {
  return {"order", ArgType::kString,
          "With `NHWC`, X and Y have their channels last. Axes are still "
          "numbered and listed as in `NCHW`.",
          "NCHW"};
}

StatusOr<std::vector<int>> ParseStoredAxes(const Arguments& args,
                                           std::span<const int64_t> listed,
                                           size_t rank) {
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  const auto count = static_cast<int>(rank);
  std::vector<int> axes;
  for (int axis = 0; listed.empty() && axis < count; ++axis) {
    axes.push_back(StoredAxis(order, axis, count));
  }
  for (const int64_t axis : listed) {
    if (axis < -count || axis >= count) {
      return InvalidArgument("a tensor of rank ", rank, " has no axis ", axis);
    }
    axes.push_back(
        StoredAxis(order, static_cast<int>(axis + count) % count, count));
    if (std::ranges::count(axes, axes.back()) > 1) {
      return InvalidArgument("axis ", axis, " is given twice");
    }
  }
  return axes;
}

Port SizesPort(const char* name, const char* doc, bool optional) {
  return {.name = name, .doc = doc, .optional = optional, .holds_sizes = true};
}

Port NumbersPort(const char* name, const char* doc, bool optional) {
  Port port = SizesPort(name, doc, optional);
  port.takes_any_type = true;
  return port;
}

Status CheckCount(const char* port, const TensorSpec& spec, size_t count) {
  if (spec.values.size() == count) return OkStatus();
  return InvalidArgument("'", port, "' has ", spec.values.size(),
                         " values; expected ", count);
}

}  // namespace portafilter
