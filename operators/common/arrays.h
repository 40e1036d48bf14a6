// Copies and sums that several operators need, on either device.
#ifndef PORTAFILTER_OPERATORS_COMMON_ARRAYS_H_
#define PORTAFILTER_OPERATORS_COMMON_ARRAYS_H_

#include <cstdint>

#include "core/device.h"
#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// The tensors have the same number of bytes, and may be the same one.
Status CopyTensor(const Context& context, const Tensor& from, Tensor& to);

// Copies `rows` rows of `width` bytes. A pitch is the number of bytes from one
// row to the next; a `from_pitch` of 0 repeats one row.
Status CopyRows(const Context& context, void* to, int64_t to_pitch,
                const void* from, int64_t from_pitch, int64_t rows,
                int64_t width);

// The DataType of Accumulator<T>.
DataType AccumulatorType(DataType type);

// Views `input` in `shape` and sums it over the axes where `kept_shape`, of the
// same rank, has 1. The order of the additions is fixed. `scratch` grows as
// needed.
Status SumAxes(const Context& context, const Tensor& input, const Shape& shape,
               const Shape& kept_shape, Tensor& scratch, Tensor& output);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_ARRAYS_H_
