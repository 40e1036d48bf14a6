// The instructions that core/cuda/ptx.h declares, for the emulator.
#ifndef PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_PTX_H_
#define PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_PTX_H_

#include <bit>
#include <cstring>

#include "tests/emulator/emulator.h"

namespace portafilter {
namespace emulator {

using Matrix8x8 = uint16_t[8][8];

// Matrix instructions need the whole warp.
template <typename Operands>
Operands& OperandsOf(const WarpOperands& lanes, int lane) {
  if (lanes[lane] == nullptr) Fault("a matrix instruction lacks a lane");
  return *static_cast<Operands*>(lanes[lane]);
}

inline uint32_t FragmentOf(const Matrix8x8& m, int lane, bool transposed) {
  const int g = lane / 4;
  const int t = lane % 4;
  return transposed ? m[2 * t][g] | uint32_t{m[2 * t + 1][g]} << 16
                    : m[g][2 * t] | uint32_t{m[g][2 * t + 1]} << 16;
}

template <typename T>
float ElementOf(uint32_t bits, int element) {
  if constexpr (sizeof(T) == 4) {
    return std::bit_cast<float>(bits & 0xffffe000U);
  } else {
    return std::bit_cast<T>(static_cast<uint16_t>(bits >> (16 * element)));
  }
}

}  // namespace emulator

inline std::byte* DynamicSharedMemory() { return emulator::SharedMemory(); }

inline void LetLaterKernelStart() {}
inline void WaitForEarlierKernel() { emulator::has_waited = true; }

template <int kBytes>
void CopyAsync(void* to, const void* from, bool valid) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  emulator::StartCopy(to, valid ? from : nullptr, kBytes);
}

inline void CommitCopies() { emulator::CloseCopyGroup(); }

template <int kPending>
void WaitForCopies() {
  emulator::FinishCopies(kPending);
}

template <bool kTransposed, int kCount>
void LoadMatrices(uint32_t (&matrices)[kCount], const void* row) {
  struct Operands {
    uint32_t* matrices;
    const void* row;
  } own = {matrices, row};
  emulator::Collective(&own, [](const emulator::WarpOperands& lanes) {
    for (int m = 0; m < kCount; ++m) {
      emulator::Matrix8x8 matrix;
      for (int r = 0; r < 8; ++r) {
        const void* from = emulator::OperandsOf<Operands>(lanes, 8 * m + r).row;
        emulator::CheckAligned(from, 16, "a misaligned row of a matrix");
        std::memcpy(matrix[r], from, 16);
      }
      for (int lane = 0; lane < emulator::kLanes; ++lane) {
        emulator::OperandsOf<Operands>(lanes, lane).matrices[m] =
            emulator::FragmentOf(matrix, lane, kTransposed);
      }
    }
  });
}

inline uint32_t TransposeMatrix(uint32_t matrix) {
  emulator::Collective(&matrix, [](const emulator::WarpOperands& lanes) {
    emulator::Matrix8x8 whole;
    for (int lane = 0; lane < emulator::kLanes; ++lane) {
      std::memcpy(&whole[lane / 4][2 * (lane % 4)],
                  &emulator::OperandsOf<uint32_t>(lanes, lane), 4);
    }
    for (int lane = 0; lane < emulator::kLanes; ++lane) {
      emulator::OperandsOf<uint32_t>(lanes, lane) =
          emulator::FragmentOf(whole, lane, true);
    }
  });
  return matrix;
}

template <typename T, int kSteps>
void Mma(float (&d)[4], const uint32_t (&a)[2 * kSteps],
         const uint32_t (&b)[kSteps]) {
  struct Operands {
    float* d;
    const uint32_t* a;
    const uint32_t* b;
  } own = {d, a, b};
  emulator::Collective(&own, [](const emulator::WarpOperands& lanes) {
    constexpr int kPerRegister = 4 / sizeof(T);
    constexpr int kDepth = 4 * kPerRegister * kSteps;
    float left[16][kDepth];
    float right[8][kDepth];
    for (int lane = 0; lane < emulator::kLanes; ++lane) {
      const auto& in = emulator::OperandsOf<Operands>(lanes, lane);
      for (int i = 0; i < kSteps * kPerRegister; ++i) {
        const int s = i / kPerRegister;
        const int e = i % kPerRegister;
        const int k = kPerRegister * (4 * s + lane % 4) + e;
        left[lane / 4][k] = emulator::ElementOf<T>(in.a[2 * s], e);
        left[lane / 4 + 8][k] = emulator::ElementOf<T>(in.a[2 * s + 1], e);
        right[lane / 4][k] = emulator::ElementOf<T>(in.b[s], e);
      }
    }
    for (int i = 0; i < 4 * emulator::kLanes; ++i) {
      const float* row = left[i / 16 + 8 * (i / 2 % 2)];
      const float* column = right[2 * (i / 4 % 4) + i % 2];
      float sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += row[k] * column[k];
      static_cast<Operands*>(lanes[i / 4])->d[i % 4] += sum;
    }
  });
}

inline uint32_t RoundToTf32(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isfinite(value) ? (bits + 0x1000) & 0xffffe000U : bits;
}

template <typename T>
uint32_t PackPair(float low, float high) {
  return T(low).bits | uint32_t{T(high).bits} << 16;
}

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_PTX_H_
