// Reads a file of tensors in any known format. The content tells which.
#ifndef PORTAFILTER_CORE_IO_TENSOR_FILE_H_
#define PORTAFILTER_CORE_IO_TENSOR_FILE_H_

#include <string>
#include <string_view>

#include "core/io/named_tensor.h"
#include "core/status.h"

namespace portafilter {

// Safetensors, .npy, or a binary TensorProto or TensorProtos. The tensors are
// on the CPU.
StatusOr<NamedTensors> ParseTensorFile(std::string_view contents);

// Likewise, and an error names the file.
StatusOr<NamedTensors> ReadTensorFile(const std::string& path);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_TENSOR_FILE_H_
