// Converts between tensors and Caffe2's TensorProto.
#ifndef PORTAFILTER_CORE_IO_TENSOR_PROTO_H_
#define PORTAFILTER_CORE_IO_TENSOR_PROTO_H_

#include <string_view>

#include "core/io/named_tensor.h"
#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

class TensorProto;

// The tensor is on the CPU.
StatusOr<Tensor> TensorFromProto(const TensorProto& proto);

// The tensor may be on any device. Callers include proto/net.pb.h.
StatusOr<TensorProto> TensorToProto(const Tensor& tensor);

// A binary TensorProto or TensorProtos.
StatusOr<NamedTensors> ParseTensorProtos(std::string_view contents);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_TENSOR_PROTO_H_
