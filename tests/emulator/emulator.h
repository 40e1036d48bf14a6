// Runs CUDA kernels on the CPU, so that their logic is tested without a GPU.
//
// Blocks run one after another, and each thread of a block is a fiber. A warp
// runs as far as it can before the next one starts, forwards in one block and
// backwards in the next, so that a missing barrier gives a wrong result. It
// says nothing of speed, and aborts on what a GPU would fault or hang on.
#ifndef PORTAFILTER_TESTS_EMULATOR_EMULATOR_H_
#define PORTAFILTER_TESTS_EMULATOR_EMULATOR_H_

#include <array>
#include <cstddef>
#include <functional>
#include <memory>

namespace portafilter::emulator {

inline constexpr int kLanes = 32;
// An H100's.
inline constexpr size_t kMaxSharedBytes = 227 << 10;

struct Dim3 {
  // NOLINTNEXTLINE(google-explicit-constructor): as CUDA's is.
  constexpr Dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1)
      : x(x), y(y), z(z) {}

  unsigned x, y, z;
};

// Of the running thread.
extern Dim3 thread_index, block_index, block_size, grid_size;

// Whether the running kernel has waited for the one before it.
inline bool has_waited = false;

// False if a GPU would refuse that shape.
bool RunKernel(Dim3 grid, Dim3 block, size_t shared_bytes,
               const std::function<void()>& kernel);

void SyncBlock();

// Every lane that has not returned passes its `operands`. The last one to
// arrive calls `operation` with them all; those of absent lanes are null.
using WarpOperands = std::array<void*, kLanes>;
void Collective(void* operands, void (*operation)(const WarpOperands&));

// Starts out as NaN in every block, and ends at a page that faults.
std::byte* SharedMemory();

// The copy happens only when it is waited for; until then `to` holds NaN. A
// null `from` gives zeros.
void StartCopy(void* to, const void* from, size_t bytes);
void CloseCopyGroup();
void FinishCopies(size_t groups_left);

[[noreturn]] void Fault(const char* what);

// Aborts unless `address` is a multiple of `alignment`.
void CheckAligned(const void* address, size_t alignment, const char* use);

// Memory that ends at a page that faults, and that follows a page of NaN.
std::shared_ptr<std::byte> AllocateFenced(size_t bytes);

}  // namespace portafilter::emulator

#endif  // PORTAFILTER_TESTS_EMULATOR_EMULATOR_H_
