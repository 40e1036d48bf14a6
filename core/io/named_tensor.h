// What the readers of tensor files share.
#ifndef PORTAFILTER_CORE_IO_NAMED_TENSOR_H_
#define PORTAFILTER_CORE_IO_NAMED_TENSOR_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

struct NamedTensor {
  std::string name;  // Empty if the file gives none.
  Tensor tensor;
};

using NamedTensors = std::vector<NamedTensor>;

// Copies `bytes` to a CPU tensor, which is allocated only if they fit it
// exactly.
StatusOr<Tensor> TensorFromBytes(DataType type, const Shape& shape,
                                 std::string_view bytes);

// Files take any byte but 0 for true, and C++ only 1.
void NormalizeBools(Tensor& tensor);

// The little-endian integer that at most 8 `bytes` spell.
uint64_t LittleEndian(std::string_view bytes);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_IO_NAMED_TENSOR_H_
