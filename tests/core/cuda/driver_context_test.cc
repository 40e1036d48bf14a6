// What switching between GPUs relies on, as far as one GPU can show it.
#include "core/cuda/driver_context.h"

#include <thread>

#include "core/cuda/check.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class DriverContextTest : public GpuTest {};

TEST_F(DriverContextTest, AThreadBorrowsAContextAndIsLeftWithNone) {
  std::thread([] {
    int device = -1;
    ASSERT_OK(PF_CUDA(cudaGetDevice, &device));
    ASSERT_OK_AND_ASSIGN(const DriverContext primary, PrimaryContext(device));
    ASSERT_OK_AND_ASSIGN(const DriverContext before, ExchangeContext(primary));
    EXPECT_EQ(before, nullptr);

    void* memory = nullptr;
    ASSERT_OK(PF_CUDA(cudaMalloc, &memory, 256));
    EXPECT_OK(PF_CUDA(cudaFree, memory));
    ASSERT_OK_AND_ASSIGN(const DriverContext used, ExchangeContext(nullptr));
    EXPECT_EQ(used, primary);

    ASSERT_OK(PF_CUDA(cudaGetDevice, &device));
    ASSERT_OK_AND_ASSIGN(const DriverContext after, ExchangeContext(nullptr));
    EXPECT_EQ(after, nullptr);
  }).join();
}

}  // namespace
}  // namespace portafilter
