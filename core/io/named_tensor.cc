#include "core/io/named_tensor.h"

#include <bit>
#include <span>

namespace portafilter {

static_assert(std::endian::native == std::endian::little);

StatusOr<Tensor> TensorFromBytes(DataType type, const Shape& shape,
                                 std::string_view bytes) {
  PF_RETURN_IF_ERROR(CheckShape(shape));
  const size_t needed = NumElements(shape) * SizeOf(type);
  if (bytes.size() != needed) {
    return InvalidArgument(
        bytes.size() < needed ? "the data is truncated: " : "", type, " ",
        ShapeToString(shape), " takes ", needed, " bytes, but there are ",
        bytes.size());
  }
  PF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Create(type, shape));
  bytes.copy(tensor.mutable_data<char>(), needed);
  NormalizeBools(tensor);
  return tensor;
}

void NormalizeBools(Tensor& tensor) {
  if (tensor.type() != DataType::kBool) return;
  for (char& byte : std::span(tensor.mutable_data<char>(), tensor.bytes())) {
    if (byte != 0) byte = 1;
  }
}

uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value));
  return value;
}

}  // namespace portafilter
