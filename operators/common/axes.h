// Lists of axes, for operators that number them as NCHW does in either order.
#ifndef PORTAFILTER_OPERATORS_COMMON_AXES_H_
#define PORTAFILTER_OPERATORS_COMMON_AXES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/arguments.h"
#include "core/schema.h"
#include "core/status.h"
#include "operators/common/order.h"

namespace portafilter {

// Where that axis lies in a tensor of that order.
int StoredAxis(Order order, int axis, int rank);

// The `order` of such an operator.
ArgSpec StorageArgSpec();

// Where each of the `listed` axes lies. Negative ones count from the end, and
// none stands for all. None may come twice.
StatusOr<std::vector<int>> ParseStoredAxes(const Arguments& args,
                                           std::span<const int64_t> listed,
                                           size_t rank);

// An input whose elements decide shapes.
Port SizesPort(const char* name, const char* doc, bool optional = false);
// Likewise, but it may have any type.
Port NumbersPort(const char* name, const char* doc, bool optional = false);

// OK if the input has that many elements.
Status CheckCount(const char* port, const TensorSpec& spec, size_t count);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_AXES_H_
