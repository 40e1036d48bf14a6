// ONNX's types and tensors.

#ifndef PORTAFILTER_GRAPH_FORMATS_ONNX_TENSORS_H_
#define PORTAFILTER_GRAPH_FORMATS_ONNX_TENSORS_H_

#include <cstdint>
#include <string>
#include <utility>

#include "core/status.h"
#include "core/tensor.h"
#include "graph/value_type.h"
#include "proto/onnx.pb.h"

namespace portafilter::onnx {

// Of a number in TensorProto.DataType.
StatusOr<DataType> ElementTypeOf(int64_t number);

StatusOr<ValueType> TypeOf(const ValueInfoProto& value);

// A tensor is allocated only once its elements are known to be there.
class TensorReader {
 public:
  // Other files must lie in the folder of that one. It may be empty.
  explicit TensorReader(std::string model_path)
      : model_path_(std::move(model_path)) {}

  StatusOr<Tensor> Read(const TensorProto& proto);

 private:
  StatusOr<std::string> Locate(const std::string& location) const;
  StatusOr<Tensor> ReadExternal(const TensorProto& proto, DataType type,
                                const Shape& shape);

  std::string model_path_;
  uint64_t external_bytes_ = 0;
};

}  // namespace portafilter::onnx

#endif  // PORTAFILTER_GRAPH_FORMATS_ONNX_TENSORS_H_
