// What core/cuda/tensor_map.h declares, for the emulator. A copy happens at
// once.
#ifndef PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_TENSOR_MAP_H_
#define PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_TENSOR_MAP_H_

#include <emulated_hopper.h>

#include <cstdint>
#include <cstring>

namespace portafilter {
namespace emulator {

struct MappedTensor {
  const uint16_t* data;
  BoxShape shape;
};

}  // namespace emulator

inline Status EncodeTensorMap(const void* data, const BoxShape& shape,
                              TensorMap& map) {
  bool valid = reinterpret_cast<uintptr_t>(data) % 16 == 0 &&
               shape.sizes[0] % 8 == 0 && shape.strides[0] == 1 &&
               (shape.extents[0] == 32 || shape.extents[0] == 64);
  for (int axis = 0; axis < 5; ++axis) {
    valid = valid && shape.sizes[axis] - 1 < UINT32_MAX &&
            shape.extents[axis] - 1 < BoxShape::kMostExtent &&
            shape.strides[axis] - 1 < BoxShape::kMostStride;
  }
  if (!valid) return InternalError("the driver refuses that tensor map");
  const emulator::MappedTensor tensor = {static_cast<const uint16_t*>(data),
                                         shape};
  static_assert(sizeof(tensor) <= sizeof(map));
  std::memcpy(static_cast<void*>(&map), &tensor, sizeof(tensor));
  return OkStatus();
}

inline void PrefetchTensorMap(const TensorMap& /*map*/) {}

inline void CopyBox(uint32_t to, const TensorMap& map, const int (&corner)[5],
                    int bytes, uint32_t /*barrier*/) {
  const auto& [data, shape] =
      *reinterpret_cast<const emulator::MappedTensor*>(&map);
  const int row_bytes = 2 * shape.extents[0];
  if (to % (8 * row_bytes) != 0) emulator::Fault("a misaligned box");
  int counts[5];
  int count = 1;
  for (int axis = 0; axis < 5; ++axis) {
    counts[axis] = CeilDiv(shape.extents[axis], shape.strides[axis]);
    count *= counts[axis];
  }
  if (2 * count != bytes) emulator::Fault("a barrier expects other bytes");
  for (int i = 0; i < count; i += 8) {
    bool inside = true;
    int64_t index = 0;
    int64_t pitch = 1;
    for (int axis = 0, rest = i; axis < 5; rest /= counts[axis++]) {
      const int64_t at =
          corner[axis] + int64_t{rest % counts[axis]} * shape.strides[axis];
      inside = inside && static_cast<uint64_t>(at) < shape.sizes[axis];
      index += at * pitch;
      pitch *= shape.sizes[axis];
    }
    std::byte* const vector = SharedPointer(Swizzle(to + 2 * i, row_bytes));
    std::memset(vector, 0, 16);
    if (inside) std::memcpy(vector, data + index, 16);
  }
}

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_TENSOR_MAP_H_
