#include "core/io/tensor_proto.h"

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>

#include "proto/net.pb.h"

namespace portafilter {
namespace {

// In the order of DataType.
constexpr TensorProto::DataType kProtoTypes[] = {
    TensorProto::FLOAT,    TensorProto::DOUBLE, TensorProto::FLOAT16,
    TensorProto::BFLOAT16, TensorProto::INT8,   TensorProto::UINT8,
    TensorProto::INT16,    TensorProto::UINT16, TensorProto::INT32,
    TensorProto::INT64,    TensorProto::BOOL};

// A 16-bit float is stored as its bits.
template <typename T>
using Stored = std::conditional_t<std::is_class_v<T>, uint16_t, T>;

template <typename T>
const auto& FieldOf(const TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    return proto.float_data();
  } else if constexpr (std::is_same_v<T, double>) {
    return proto.double_data();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return proto.int64_data();
  } else {
    return proto.int32_data();
  }
}

template <typename T>
void Store(const T* begin, const T* end, TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    proto.mutable_float_data()->Add(begin, end);
  } else if constexpr (std::is_same_v<T, double>) {
    proto.mutable_double_data()->Add(begin, end);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    proto.mutable_int64_data()->Add(begin, end);
  } else {
    proto.mutable_int32_data()->Add(begin, end);
  }
}

}  // namespace

StatusOr<Tensor> TensorFromProto(const TensorProto& proto) {
  if (proto.data_format() != 0) {
    return InvalidArgument("data_format ", proto.data_format(),
                           " is not supported; expected 0");
  }
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.data_type() == TensorProto::BYTE) {
    return TensorFromBytes(DataType::kUint8, shape, proto.byte_data());
  }
  const auto* found = std::find(std::begin(kProtoTypes), std::end(kProtoTypes),
                                proto.data_type());
  if (found == std::end(kProtoTypes)) {
    return InvalidArgument("data_type ",
                           TensorProto::DataType_Name(proto.data_type()),
                           " is not supported");
  }
  const auto type = static_cast<DataType>(found - kProtoTypes);
  if (proto.has_raw_data()) {
    return TensorFromBytes(type, shape, proto.raw_data());
  }
  PF_RETURN_IF_ERROR(CheckShape(shape));
  return DispatchType(type, [&]<typename T>(T) -> StatusOr<Tensor> {
    const auto& values = FieldOf<T>(proto);
    if (values.size() != NumElements(shape)) {
      return InvalidArgument(type, " ", ShapeToString(shape), " needs ",
                             NumElements(shape), " values, but there are ",
                             values.size());
    }
    PF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Create(type, shape));
    std::copy(values.begin(), values.end(), tensor.mutable_data<Stored<T>>());
    return tensor;
  });
}

StatusOr<TensorProto> TensorToProto(const Tensor& tensor) {
  if (tensor.bytes() > std::numeric_limits<int>::max()) {
    return InvalidArgument("a TensorProto cannot hold ",
                           FormatBytes(tensor.bytes()));
  }
  PF_ASSIGN_OR_RETURN(const Tensor host, tensor.CopyTo(Device::Cpu()));
  TensorProto proto;
  proto.mutable_dims()->Add(host.shape().begin(), host.shape().end());
  proto.set_data_type(kProtoTypes[static_cast<size_t>(host.type())]);
  DispatchType(host.type(), [&]<typename T>(T) {
    Store(host.data<Stored<T>>(), host.data<Stored<T>>() + host.size(), proto);
  });
  return proto;
}

StatusOr<NamedTensors> ParseTensorProtos(std::string_view contents) {
  // Field 1 is a message in the list, but an integer in a single tensor.
  TensorProtos list;
  google::protobuf::Message* message = &list;
  if (!contents.starts_with('\x0a')) message = list.add_protos();
  const auto is_tensor = [](const TensorProto& proto) {
    return proto.has_data_type() || proto.float_data_size() > 0;
  };
  if (contents.size() > std::numeric_limits<int>::max() ||
      !message->ParsePartialFromArray(contents.data(),
                                      static_cast<int>(contents.size())) ||
      !list.unknown_fields().empty() ||
      !std::all_of(list.protos().begin(), list.protos().end(), is_tensor)) {
    return Unsupported("it is not a whole TensorProto or TensorProtos");
  }
  NamedTensors tensors;
  for (const TensorProto& proto : list.protos()) {
    StatusOr<Tensor> tensor = TensorFromProto(proto);
    PF_RETURN_IF_ERROR(
        tensor.status().WithContext("tensor '", proto.name(), "'"));
    tensors.push_back({proto.name(), *std::move(tensor)});
  }
  return tensors;
}

}  // namespace portafilter
