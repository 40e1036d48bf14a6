#include "graph/formats/onnx/tensors.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <system_error>

#include "core/io/file.h"
#include "core/io/file_kind.h"
#include "core/io/named_tensor.h"
#include "core/io/tensor_proto.h"
#include "core/strings.h"
#include "operators/common/type_numbers.h"
#include "proto/net.pb.h"

namespace portafilter::onnx {
namespace {

namespace fs = std::filesystem;

struct TypeRow {
  const char* name;
  std::optional<DataType> ours;
};

// By ONNX's numbers.
constexpr TypeRow kTypes[] = {{"undefined"},
                              {"float", DataType::kFloat32},
                              {"uint8", DataType::kUint8},
                              {"int8", DataType::kInt8},
                              {"uint16", DataType::kUint16},
                              {"int16", DataType::kInt16},
                              {"int32", DataType::kInt32},
                              {"int64", DataType::kInt64},
                              {"string"},
                              {"bool", DataType::kBool},
                              {"float16", DataType::kFloat16},
                              {"double", DataType::kFloat64},
                              {"uint32"},
                              {"uint64"},
                              {"complex64"},
                              {"complex128"},
                              {"bfloat16", DataType::kBFloat16}};

bool LiesIn(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::ranges::mismatch(folder, file).in1 == folder.end();
}

// Of one that is shorter than its model says.
Status DescribeShortFile(const std::string& file, uint64_t size,
                         uint64_t needed) {
  constexpr uint64_t kLongestPointer = 1024;
  if (const StatusOr<std::string> start = ReadFile(file, kLongestPointer);
      start.ok()) {
    PF_RETURN_IF_ERROR(CheckNotMistaken(*start).WithContext(file));
  }
  return InvalidArgument(file, " is truncated: it has ", size,
                         " bytes, and the model needs ", needed);
}

}  // namespace

StatusOr<DataType> ElementTypeOf(int64_t number) {
  if (number < 0 || number >= std::ssize(kTypes)) {
    return Unsupported("the type with ONNX's number ", number,
                       " is not supported");
  }
  if (const std::optional<DataType> type = kTypes[number].ours) return *type;
  return Unsupported("the type ", kTypes[number].name, " is not supported");
}

StatusOr<ValueType> TypeOf(const ValueInfoProto& value) {
  if (!value.type().has_tensor_type()) {
    return Unsupported("a type other than a tensor is not supported");
  }
  const ValueInfoProto::TensorType& tensor = value.type().tensor_type();
  ValueType type;
  PF_ASSIGN_OR_RETURN(type.element, ElementTypeOf(tensor.elem_type()));
  if (!tensor.has_shape()) return type;
  type.shape.emplace();
  for (const ValueInfoProto::Dimension& axis : tensor.shape().dim()) {
    type.shape->push_back(axis.has_dim_value()
                              ? std::max(axis.dim_value(), kUnknownSize)
                              : kUnknownSize);
  }
  return type;
}

StatusOr<std::string> TensorReader::Locate(const std::string& location) const {
  if (model_path_.empty()) {
    return InvalidArgument("it is in the file '", location,
                           "', so the model must be loaded by its path");
  }
  const Status outside = InvalidArgument("its file '", location,
                                         "' is not inside the model's folder");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos) {
    return outside;
  }
  std::error_code error;
  const fs::path folder = fs::absolute(model_path_, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    return NotFound("cannot open its file ", (folder / relative).string(), ": ",
                    error.message());
  }
  // In a model hub's cache, both files are links into one other folder.
  if (!LiesIn(file, fs::canonical(folder, error)) &&
      !LiesIn(file, fs::canonical(model_path_, error).parent_path())) {
    return outside;
  }
  return file.string();
}

StatusOr<Tensor> TensorReader::ReadExternal(const TensorProto& proto,
                                            DataType type, const Shape& shape) {
  std::map<std::string, std::string> entries;
  for (const TensorProto::Entry& entry : proto.external_data()) {
    entries[entry.key()] = entry.value();
  }
  const auto bytes = static_cast<int64_t>(NumElements(shape) * SizeOf(type));
  entries.emplace("offset", "0");
  entries.emplace("length", std::to_string(bytes));
  const int64_t offset = ParseInt(entries["offset"]).value_or(-1);
  if (offset < 0 || ParseInt(entries["length"]) != bytes) {
    return InvalidArgument(type, " ", ShapeToString(shape), " needs ", bytes,
                           " bytes, but the model gives it '",
                           entries["length"], "' from '", entries["offset"],
                           "' on");
  }
  PF_ASSIGN_OR_RETURN(const std::string file, Locate(entries["location"]));
  std::error_code error;
  const uint64_t size = fs::file_size(file, error);
  if (error) return IoError("cannot read ", file, ": ", error.message());
  const uint64_t end = static_cast<uint64_t>(offset) + bytes;
  if (size < end) return DescribeShortFile(file, size, end);
  // Any number of tensors may name the same bytes.
  external_bytes_ += bytes;
  if (external_bytes_ > kMaxFileBytes) {
    return InvalidArgument("the weights are over the limit of ",
                           FormatBytes(kMaxFileBytes));
  }
  PF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Create(type, shape));
  if (!std::ifstream(file, std::ios::binary)
           .seekg(offset)
           .read(tensor.mutable_data<char>(), bytes)) {
    return IoError("cannot read ", file);
  }
  NormalizeBools(tensor);
  return tensor;
}

StatusOr<Tensor> TensorReader::Read(const TensorProto& proto) {
  PF_ASSIGN_OR_RETURN(const DataType type, ElementTypeOf(proto.data_type()));
  const Shape shape(proto.dims().begin(), proto.dims().end());
  PF_RETURN_IF_ERROR(CheckShape(shape));
  if (proto.has_segment()) return Unsupported("it is only a segment");
  if (proto.data_location() == 1) return ReadExternal(proto, type, shape);
  if (proto.has_raw_data()) {
    return TensorFromBytes(type, shape, proto.raw_data());
  }
  // Caffe2's message lists the values in the same way.
  portafilter::TensorProto listed;
  listed.set_data_type(
      static_cast<portafilter::TensorProto::DataType>(NumberOf(type)));
  *listed.mutable_dims() = proto.dims();
  *listed.mutable_float_data() = proto.float_data();
  *listed.mutable_double_data() = proto.double_data();
  *listed.mutable_int32_data() = proto.int32_data();
  *listed.mutable_int64_data() = proto.int64_data();
  PF_ASSIGN_OR_RETURN(Tensor tensor, TensorFromProto(listed));
  NormalizeBools(tensor);
  return tensor;
}

}  // namespace portafilter::onnx
