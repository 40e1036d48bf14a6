#include "tests/emulator/emulator.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

// Saves the callee's registers and the stack pointer, and resumes another
// stack. swapcontext does the same with a system call, at twenty times the
// cost.
extern "C" void PortafilterSwitchStack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .type PortafilterSwitchStack, @function
PortafilterSwitchStack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
  .popsection
)");

namespace portafilter::emulator {

Dim3 thread_index, block_index, block_size, grid_size;

namespace {

constexpr size_t kPage = 4096;
constexpr size_t kStackBytes = 128 << 10;
constexpr size_t kMaxThreads = 1024;
constexpr int kNan = 0xff;

enum class State { kRunnable, kAtBarrier, kAtCollective, kReturned };

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

struct Thread {
  State state = State::kReturned;
  Dim3 index;
  void* stack_pointer = nullptr;
  void* operands = nullptr;
  void (*operation)(const WarpOperands&) = nullptr;
  std::vector<Copy> open_copies;
  std::deque<std::vector<Copy>> copy_groups;
};

struct Machine {
  std::vector<Thread> threads{kMaxThreads};
  std::shared_ptr<std::byte> stacks = AllocateFenced(kMaxThreads * kStackBytes);
  std::shared_ptr<std::byte> shared;
  const std::function<void()>* kernel = nullptr;
  Thread* running = nullptr;
  void* scheduler = nullptr;
  bool backwards = false;
};

Machine& TheMachine() {
  static auto* const machine = new Machine;
  return *machine;
}

void Pause(State state) {
  Machine& machine = TheMachine();
  machine.running->state = state;
  PortafilterSwitchStack(&machine.running->stack_pointer, machine.scheduler);
}

void ThreadMain() {
  (*TheMachine().kernel)();
  Pause(State::kReturned);
}

void StartThread(unsigned id) {
  constexpr int kSavedRegisters = 6;
  Thread& thread = TheMachine().threads[id];
  thread.state = State::kRunnable;
  thread.index = {id % block_size.x, id / block_size.x % block_size.y,
                  id / block_size.x / block_size.y};
  thread.open_copies.clear();
  thread.copy_groups.clear();
  // The first switch returns into ThreadMain, aligned as after a call.
  auto* top = reinterpret_cast<void**>(TheMachine().stacks.get() +
                                       (id + 1) * kStackBytes);
  top[-2] = reinterpret_cast<void*>(ThreadMain);
  thread.stack_pointer = static_cast<void*>(top - 2 - kSavedRegisters);
}

// Runs the warp until all its lanes are at the block's barrier or have
// returned.
void RunWarp(Thread* lanes, int count) {
  Machine& machine = TheMachine();
  while (true) {
    WarpOperands operands = {};
    void (*operation)(const WarpOperands&) = nullptr;
    bool at_barrier = false;
    for (int i = 0; i < count; ++i) {
      const int lane = machine.backwards ? count - 1 - i : i;
      Thread& thread = lanes[lane];
      if (thread.state == State::kRunnable) {
        machine.running = &thread;
        thread_index = thread.index;
        PortafilterSwitchStack(&machine.scheduler, thread.stack_pointer);
      }
      at_barrier = at_barrier || thread.state == State::kAtBarrier;
      if (thread.state != State::kAtCollective) continue;
      if (operation != nullptr && operation != thread.operation) {
        Fault("the lanes of a warp are at different collectives");
      }
      operation = thread.operation;
      operands[lane] = thread.operands;
      thread.state = State::kRunnable;
    }
    if (operation == nullptr) return;
    if (at_barrier) Fault("only some lanes of a warp reach a collective");
    operation(operands);
  }
}

void RunBlock(int size) {
  Machine& machine = TheMachine();
  machine.backwards = !machine.backwards;
  for (int id = 0; id < size; ++id) StartThread(id);
  const int warps = (size + kLanes - 1) / kLanes;
  for (bool alive = true; alive;) {
    for (int i = 0; i < warps; ++i) {
      const int first = (machine.backwards ? warps - 1 - i : i) * kLanes;
      RunWarp(&machine.threads[first], std::min(kLanes, size - first));
    }
    alive = false;
    for (int id = 0; id < size; ++id) {
      if (machine.threads[id].state != State::kAtBarrier) continue;
      machine.threads[id].state = State::kRunnable;
      alive = true;
    }
  }
}

}  // namespace

void Fault(const char* what) {
  std::fprintf(stderr,
               "emulated kernel: %s, in block (%u, %u, %u), thread %u\n", what,
               block_index.x, block_index.y, block_index.z, thread_index.x);
  std::abort();
}

bool RunKernel(Dim3 grid, Dim3 block, size_t shared_bytes,
               const std::function<void()>& kernel) {
  const size_t threads = size_t{block.x} * block.y * block.z;
  if (threads == 0 || threads > kMaxThreads || block.z > 64 ||
      grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX ||
      shared_bytes > kMaxSharedBytes) {
    return false;
  }
  Machine& machine = TheMachine();
  shared_bytes = (shared_bytes + 127) / 128 * 128;
  machine.shared = AllocateFenced(shared_bytes);
  machine.kernel = &kernel;
  grid_size = grid;
  block_size = block;
  for (size_t i = 0; i < size_t{grid.x} * grid.y * grid.z; ++i) {
    block_index = Dim3(i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y);
    std::memset(machine.shared.get(), kNan, shared_bytes);
    RunBlock(static_cast<int>(threads));
  }
  return true;
}

void SyncBlock() { Pause(State::kAtBarrier); }

void Collective(void* operands, void (*operation)(const WarpOperands&)) {
  TheMachine().running->operands = operands;
  TheMachine().running->operation = operation;
  Pause(State::kAtCollective);
}

std::byte* SharedMemory() { return TheMachine().shared.get(); }

void StartCopy(void* to, const void* from, size_t bytes) {
  CheckAligned(to, bytes, "a misaligned copy to shared memory");
  CheckAligned(from, bytes, "a misaligned copy from global memory");
  std::memset(to, kNan, bytes);
  TheMachine().running->open_copies.push_back({to, from, bytes});
}

void CloseCopyGroup() {
  Thread& thread = *TheMachine().running;
  thread.copy_groups.emplace_back().swap(thread.open_copies);
}

void FinishCopies(size_t groups_left) {
  auto& groups = TheMachine().running->copy_groups;
  for (; groups.size() > groups_left; groups.pop_front()) {
    for (const Copy& copy : groups.front()) {
      std::memset(copy.to, 0, copy.bytes);
      if (copy.from != nullptr) std::memcpy(copy.to, copy.from, copy.bytes);
    }
  }
}

void CheckAligned(const void* address, size_t alignment, const char* use) {
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) Fault(use);
}

std::shared_ptr<std::byte> AllocateFenced(size_t bytes) {
  const size_t usable = (bytes + kPage - 1) / kPage * kPage + kPage;
  void* mapped = mmap(nullptr, usable + 2 * kPage, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::byte* first = static_cast<std::byte*>(mapped) + kPage;
  if (mapped == MAP_FAILED ||
      mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) {
    Fault("out of memory");
  }
  std::memset(first, kNan, usable - bytes);
  return {first + usable - bytes,
          [=](std::byte*) { munmap(mapped, usable + 2 * kPage); }};
}

}  // namespace portafilter::emulator
