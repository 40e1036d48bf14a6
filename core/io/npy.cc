#include "core/io/npy.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/io/file_kind.h"
#include "core/io/named_tensor.h"

namespace portafilter {
namespace {

struct Header {
  DataType type = DataType::kFloat32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// The header is a Python dict. This is the text from the value of `key` on.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const size_t name = dict.find(StrCat(quote, key, quote));
    if (name == std::string_view::npos) continue;
    const size_t value = dict.find_first_not_of(": ", name + key.size() + 2);
    return dict.substr(std::min(value, dict.size()));
  }
  return {};
}

Status ParseType(std::string_view value, Header& header) {
  using enum DataType;
  constexpr std::pair<std::string_view, DataType> kTypes[] = {
      {"f4", kFloat32}, {"f8", kFloat64}, {"f2", kFloat16}, {"i1", kInt8},
      {"u1", kUint8},   {"i2", kInt16},   {"u2", kUint16},  {"i4", kInt32},
      {"i8", kInt64},   {"b1", kBool}};
  if (!value.starts_with('\'') && !value.starts_with('"')) {
    return InvalidArgument("the .npy header has no plain dtype");
  }
  const std::string_view name = value.substr(1, value.find(value[0], 1) - 1);
  header.big_endian = name.starts_with('>');
  const size_t start = name.find_first_of("<>|=") == 0 ? 1 : 0;
  for (const auto& [code, type] : kTypes) {
    if (name.substr(start) != code) continue;
    header.type = type;
    return OkStatus();
  }
  return InvalidArgument("the dtype '", name.substr(0, 20),
                         "' is not supported; expected float16, float32, "
                         "float64, int8 to int64, uint8, uint16 or bool");
}

std::optional<Shape> ParseShape(std::string_view value) {
  const size_t end = value.find(')');
  if (!value.starts_with('(') || end == std::string_view::npos) {
    return std::nullopt;
  }
  Shape shape;
  for (std::string& piece : StrSplit(value.substr(1, end - 1), ',')) {
    if (piece.ends_with('L')) piece.pop_back();  // Python 2 wrote longs so.
    const auto size = ParseInt(piece);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

StatusOr<Header> ParseHeader(std::string_view dict) {
  Header header;
  PF_RETURN_IF_ERROR(ParseType(ValueOf(dict, "descr"), header));
  const std::string_view order = ValueOf(dict, "fortran_order");
  header.fortran_order = order.starts_with("True");
  const std::optional<Shape> shape = ParseShape(ValueOf(dict, "shape"));
  if (!shape || !(header.fortran_order || order.starts_with("False"))) {
    return InvalidArgument("the .npy header lacks a shape or a fortran_order");
  }
  header.shape = *shape;
  return header;
}

// Fills `tensor` from elements stored with the first axis varying fastest.
void CopyFromFortranOrder(std::string_view source, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const size_t width = SizeOf(tensor.type());
  for (int64_t from = 0; from < tensor.size(); ++from) {
    int64_t rest = from;
    int64_t to = 0;
    for (const int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    source.copy(tensor.mutable_data<char>() + to * width, width, from * width);
  }
  NormalizeBools(tensor);
}

void SwapBytes(Tensor& tensor) {
  char* const bytes = tensor.mutable_data<char>();
  const size_t width = SizeOf(tensor.type());
  for (size_t at = 0; at < tensor.bytes(); at += width) {
    std::reverse(bytes + at, bytes + at + width);
  }
}

}  // namespace

StatusOr<Tensor> ParseNpy(std::string_view contents) {
  constexpr size_t kVersionAt = 6;
  constexpr size_t kLengthAt = 8;
  constexpr size_t kMaxHeaderBytes = 1 << 20;
  if (!IsNpy(contents)) return InvalidArgument("it is not a .npy file");
  const Status truncated = InvalidArgument("the .npy header is truncated");
  if (contents.size() < kLengthAt + 4) return truncated;
  const int version = static_cast<uint8_t>(contents[kVersionAt]);
  if (version < 1 || version > 3) {
    return InvalidArgument("the .npy version is ", version,
                           "; expected 1, 2 or 3");
  }
  const size_t length_bytes = version == 1 ? 2 : 4;
  const size_t length = LittleEndian(contents.substr(kLengthAt, length_bytes));
  contents.remove_prefix(kLengthAt + length_bytes);
  if (length > kMaxHeaderBytes) {
    return InvalidArgument("the .npy header is over the limit of ",
                           FormatBytes(kMaxHeaderBytes));
  }
  if (length > contents.size()) return truncated;

  PF_ASSIGN_OR_RETURN(const Header header,
                      ParseHeader(contents.substr(0, length)));
  const std::string_view data = contents.substr(length);
  PF_ASSIGN_OR_RETURN(Tensor tensor,
                      TensorFromBytes(header.type, header.shape, data));
  if (header.fortran_order) CopyFromFortranOrder(data, tensor);
  if (header.big_endian) SwapBytes(tensor);
  return tensor;
}

}  // namespace portafilter
