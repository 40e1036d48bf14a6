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

// Calls visit(in shared memory, in the tensor or null) for each 16 bytes.
template <typename Visit>
void ForEachVector(uint32_t box, const TensorMap& map, const int (&corner)[5],
                   const Visit& visit) {
  const auto& [data, shape] = *reinterpret_cast<const MappedTensor*>(&map);
  const int row_bytes = 2 * shape.extents[0];
  if (box % (8 * row_bytes) != 0) Fault("a misaligned box");
  int counts[5];
  int count = 1;
  for (int axis = 0; axis < 5; ++axis) {
    counts[axis] = CeilDiv(shape.extents[axis], shape.strides[axis]);
    count *= counts[axis];
  }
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
    visit(SharedPointer(Swizzle(box + 2 * i, row_bytes)),
          inside ? const_cast<uint16_t*>(data) + index : nullptr);
  }
}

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
  emulator::ForEachVector(to, map, corner,
                          [&](std::byte* shared, const uint16_t* global) {
                            bytes -= 16;
                            std::memset(shared, 0, 16);
                            if (global) std::memcpy(shared, global, 16);
                          });
  if (bytes != 0) emulator::Fault("a barrier expects other bytes");
}

inline void StoreBox(uint32_t from, const TensorMap& map,
                     const int (&corner)[5]) {
  for (const int at : corner) {
    if (at < 0) emulator::Fault("a stored box starts before its tensor");
  }
  emulator::ForEachVector(from, map, corner,
                          [](const std::byte* shared, uint16_t* global) {
                            if (global) std::memcpy(global, shared, 16);
                          });
}

template <int kPending>
void WaitForStores() {}

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_TENSOR_MAP_H_
