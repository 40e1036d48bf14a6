// Small inputs, such as scales and rates, that go with a larger tensor.
#ifndef PORTAFILTER_OPERATORS_COMMON_PARAMETERS_H_
#define PORTAFILTER_OPERATORS_COMMON_PARAMETERS_H_

#include <string_view>

#include "core/schema.h"
#include "core/status.h"
#include "core/tensor.h"
#include "operators/common/arrays.h"
#include "operators/common/float_view.h"

namespace portafilter {

inline FloatReader ReaderOf(const Tensor& tensor) {
  return {tensor.type(), tensor.data()};
}

inline FloatWriter WriterOf(Tensor& tensor) {
  return {tensor.type(), tensor.mutable_data()};
}

// A parameter has the data's type, or float32 if that is a 16-bit one.
inline Status CheckParameterType(std::string_view port, const TensorSpec& spec,
                                 DataType data) {
  const DataType wide = AccumulatorType(data);
  if (spec.type == data || spec.type == wide) return OkStatus();
  return InvalidArgument(port, " is ", spec.type, "; expected ", data,
                         wide == data ? "" : " or float32");
}

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_PARAMETERS_H_
