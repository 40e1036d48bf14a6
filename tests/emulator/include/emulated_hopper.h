// The instructions that core/cuda/hopper.h declares, for the emulator. Bulk
// copies and products happen at once.
#ifndef PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_HOPPER_H_
#define PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_HOPPER_H_

#include <emulated_ptx.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace portafilter {
namespace emulator {

inline constexpr int kMostTurns = 10000;

struct Barrier {
  uint16_t arrivals;
  uint16_t pending;
  uint32_t phase;
};

// Word `word` of the 8 that a column of the described operand has.
inline uint32_t OperandWord(uint64_t descriptor, int column, int word,
                            bool transposed) {
  const auto field = [&](int bit) {
    return static_cast<int>(descriptor >> bit & 0x3fff) * 16;
  };
  const int row_bytes = descriptor >> 62 == 1 ? 128 : 64;
  const auto swizzled = [&](int at) {
    return at ^ (at >> 7) % (row_bytes / 16) << 4;
  };
  if (transposed) {
    const int at = field(0) + 2 * column / row_bytes * field(16) +
                   2 * column % row_bytes + word / 4 * field(32) +
                   word % 4 * 2 * row_bytes;
    const auto value = [&](int place) -> uint32_t {
      return *reinterpret_cast<const uint16_t*>(SharedMemory() +
                                                swizzled(place));
    };
    return value(at) | value(at + row_bytes) << 16;
  }
  int at = field(0) + column / 8 * field(32);
  if (descriptor >> 62 == 0) {
    at += column % 8 * 16 + word / 4 * field(16) + word % 4 * 4;
  } else {
    at = swizzled(at + column % 8 * row_bytes + word * 4);
  }
  return *reinterpret_cast<const uint32_t*>(SharedMemory() + at);
}

}  // namespace emulator

inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<const std::byte*>(pointer) - emulator::SharedMemory();
}

inline std::byte* SharedPointer(uint32_t address) {
  return emulator::SharedMemory() + address;
}

inline void InitBarrier(uint32_t barrier, int arrivals) {
  const auto count = static_cast<uint16_t>(arrivals);
  *reinterpret_cast<emulator::Barrier*>(SharedPointer(barrier)) = {count, count,
                                                                   0};
}

inline void Arrive(uint32_t barrier) {
  auto& state = *reinterpret_cast<emulator::Barrier*>(SharedPointer(barrier));
  if (--state.pending > 0) return;
  state.pending = state.arrivals;
  ++state.phase;
}

inline void ArriveIf(bool wanted, uint32_t barrier) {
  if (wanted) Arrive(barrier);
}

inline void SyncWarpgroup(int number) {
  static std::array<int64_t, 15> arrivals;
  const int64_t round = arrivals[number]++ / kWarpgroupSize;
  for (int turn = 0; turn == 0 || arrivals[number] / kWarpgroupSize == round;
       ++turn) {
    if (turn == emulator::kMostTurns)
      emulator::Fault("a warpgroup never meets");
    emulator::SyncBlock();
  }
}

inline void ArriveAfterCopies(uint32_t barrier) {
  CommitCopies();
  WaitForCopies<0>();
  Arrive(barrier);
}

inline void WaitForPhase(uint32_t barrier, int parity) {
  const auto& state =
      *reinterpret_cast<emulator::Barrier*>(SharedPointer(barrier));
  for (int turn = 0; state.phase % 2 == parity; ++turn) {
    if (turn == emulator::kMostTurns)
      emulator::Fault("a barrier's phase never ends");
    // It returns once every other warp has run as far as it can.
    emulator::SyncBlock();
  }
}

inline void CopyBulk(void* to, const void* from, int bytes,
                     uint32_t /*barrier*/) {
  for (const void* address : {static_cast<const void*>(to), from}) {
    emulator::CheckAligned(address, 16, "a misaligned bulk copy");
  }
  if (bytes % 16 != 0) emulator::Fault("a bulk copy of a part of 16 bytes");
  std::memcpy(to, from, bytes);
}

template <typename T, bool kTransposed, int kSums>
void EmulateProduct(float (&d)[kSums], const uint32_t (&a)[4], uint64_t b) {
  struct Operands {
    float* d;
    const uint32_t* a;
    uint64_t b;
  } own = {d, a, b};
  emulator::Collective(&own, [](const emulator::WarpOperands& lanes) {
    constexpr int kPerRegister = 4 / sizeof(T);
    constexpr int kDepth = 8 * kPerRegister;
    const auto of = [&](int lane) -> const Operands& {
      return emulator::OperandsOf<Operands>(lanes, lane);
    };
    float left[kDepth][16];
    for (int k = 0; k < kDepth; ++k) {
      const int word = k / kPerRegister;
      for (int row = 0; row < 16; ++row) {
        left[k][row] = emulator::ElementOf<T>(
            of(row % 8 * 4 + word % 4).a[word / 4 * 2 + row / 8],
            k % kPerRegister);
      }
    }
    for (int column = 0; column < 2 * kSums; ++column) {
      float sums[16] = {};
      for (int k = 0; k < kDepth; ++k) {
        const float right = emulator::ElementOf<T>(
            emulator::OperandWord(of(0).b, column, k / kPerRegister,
                                  kTransposed),
            k % kPerRegister);
        for (int row = 0; row < 16; ++row) sums[row] += left[k][row] * right;
      }
      for (int row = 0; row < 16; ++row) {
        of(row % 8 * 4 + column % 8 / 2)
            .d[column / 8 * 4 + row / 8 * 2 + column % 2] += sums[row];
      }
    }
  });
}

template <typename T, bool kTransposedB, int kSums>
void WarpgroupMma(float (&d)[kSums], const uint32_t (&a)[4], uint64_t b) {
  EmulateProduct<T, kTransposedB>(d, a, b);
}

template <typename T, bool kTransposedA, bool kTransposedB, int kSums>
void WarpgroupMma(float (&d)[kSums], uint64_t a, uint64_t b) {
  const int lane = threadIdx.x % emulator::kLanes;
  const int row =
      threadIdx.x % kWarpgroupSize / emulator::kLanes * 16 + lane / 4;
  uint32_t words[4];
  for (int i = 0; i < 4; ++i) {
    words[i] = emulator::OperandWord(a, row + i % 2 * 8, i / 2 * 4 + lane % 4,
                                     kTransposedA);
  }
  EmulateProduct<T, kTransposedB>(d, words, b);
}

template <int kCount>
void StoreWordsIf(bool wanted, void* to, const uint32_t (&words)[kCount]) {
  if (!wanted) return;
  emulator::CheckAligned(to, sizeof(words), "a misaligned store");
  std::memcpy(to, words, sizeof(words));
}

inline void StoreSharedIf(bool wanted, uint32_t to,
                          const uint32_t (&words)[4]) {
  StoreWordsIf(wanted, SharedPointer(to), words);
}

template <int kCount>
void StoreMatrices(uint32_t row, const uint32_t (&matrices)[kCount]) {
  struct Operands {
    uint32_t row;
    const uint32_t* matrices;
  } own = {row, matrices};
  emulator::Collective(&own, [](const emulator::WarpOperands& lanes) {
    for (int i = 0; i < kCount * emulator::kLanes; ++i) {
      std::byte* to =
          SharedPointer(emulator::OperandsOf<Operands>(lanes, i / 4).row);
      emulator::CheckAligned(to, 16, "a misaligned row of a matrix");
      reinterpret_cast<uint32_t*>(to)[i % 4] =
          emulator::OperandsOf<Operands>(lanes, i % emulator::kLanes)
              .matrices[i / emulator::kLanes];
    }
  });
}

inline void StoreTransposedMatrices(uint32_t row,
                                    const uint32_t (&matrices)[4]) {
  uint32_t transposed[4];
  for (int i = 0; i < 4; ++i) transposed[i] = TransposeMatrix(matrices[i]);
  StoreMatrices(row, transposed);
}

inline uint32_t RoundToEvenTf32(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isfinite(value) ? (bits + 0xfff + (bits >> 13 & 1)) & 0xffffe000U
                              : bits;
}

inline void FenceForTensorCores() {}
template <int kRegisters>
void LowerRegisterLimit() {}
template <int kRegisters>
void RaiseRegisterLimit() {}
inline void BeginProducts() {}
inline void CommitProducts() {}
template <int kPending>
void WaitForProducts() {}
inline void Pin(float& /*value*/) {}
inline void Pin(uint32_t& /*value*/) {}

}  // namespace portafilter

#endif  // PORTAFILTER_TESTS_EMULATOR_INCLUDE_EMULATED_HOPPER_H_
