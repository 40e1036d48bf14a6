#include "core/io/named_tensor.h"

#include <bit>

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
  return tensor;
}

uint64_t LittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value));
  return value;
}

}  // namespace portafilter
