#include "core/io/tensor_file.h"

#include "core/io/file.h"
#include "core/io/file_kind.h"
#include "core/io/npy.h"
#include "core/io/safetensors.h"
#include "core/io/tensor_proto.h"

namespace portafilter {

StatusOr<NamedTensors> ParseTensorFile(std::string_view contents) {
  return CatchExceptions([&]() -> StatusOr<NamedTensors> {
    if (IsSafetensors(contents)) return ParseSafetensors(contents);
    if (IsNpy(contents)) {
      NamedTensors tensors(1);
      PF_ASSIGN_OR_RETURN(tensors[0].tensor, ParseNpy(contents));
      return tensors;
    }
    PF_RETURN_IF_ERROR(CheckNotMistaken(contents));
    StatusOr<NamedTensors> tensors = ParseTensorProtos(contents);
    if (tensors.status().code() != StatusCode::kUnsupported) return tensors;
    return InvalidArgument(
        "the file is truncated, or is not safetensors, .npy or a binary "
        "TensorProto");
  });
}

StatusOr<NamedTensors> ReadTensorFile(const std::string& path) {
  PF_ASSIGN_OR_RETURN(const std::string contents, ReadFile(path));
  StatusOr<NamedTensors> tensors = ParseTensorFile(contents);
  PF_RETURN_IF_ERROR(tensors.status().WithContext(path));
  return tensors;
}

}  // namespace portafilter
