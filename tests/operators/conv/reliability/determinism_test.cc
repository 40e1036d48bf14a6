// `deterministic` gives the same bits, whatever else changes.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>
#include <string_view>

#include "core/cuda/check.h"
#include "core/cuda/cudnn_state.h"
#include "gmock/gmock.h"
#include "operators/conv/gpu_conv.h"
#include "tests/operators/conv/layer.h"
#include "tests/operators/conv/reliability/threads.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

std::vector<Layer> Layers() {
  return {SquareLayer(false, 8, 16, 20, 3),
          SquareLayer(false, 4, 48, 13, 3, DataType::kBFloat16),
          SquareLayer(true, 4, 64, 14, 3, DataType::kFloat16, Order::kNhwc)};
}

// Runs both ways through each layer, and hashes all the results.
StatusOr<std::string> Digest() {
  std::string digest;
  for (const Layer& layer : Layers()) {
    for (const ConvProblem& problem : {layer.Forward(), layer.Backward()}) {
      Random random(1);
      const LayerRun run =
          RunLayer(Device::Cuda(), layer, problem,
                   RandomInputs(problem, random), "deterministic=1");
      PF_RETURN_IF_ERROR(run.status);
      for (const Values* values : {&run.out, &run.dw, &run.db}) {
        digest += StrCat(std::hash<std::string_view>()(
                             {reinterpret_cast<const char*>(values->data()),
                              values->size() * sizeof(double)}),
                         ",");
      }
    }
  }
  return digest;
}

class DeterminismTest : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    ASSERT_OK_AND_ASSIGN(first_, Digest());
  }

  void ExpectTheSameBits() const {
    ASSERT_OK_AND_ASSIGN(const std::string digest, Digest());
    EXPECT_EQ(digest, first_);
  }

  std::string first_;
};

TEST_F(DeterminismTest, AHundredRunsOnFourThreads) {
  OnThreads(4, [&](int /*thread*/) {
    for (int round = 0; round < 25; ++round) ExpectTheSameBits();
  });
}

TEST_F(DeterminismTest, AnotherProcess) {
  // This style starts the program afresh, so the child has a first_ of its own.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((std::cerr << first_, std::_Exit(0)), testing::ExitedWithCode(0),
              testing::HasSubstr(first_));
}

TEST_F(DeterminismTest, ATuningFileThatNamesAnotherSolver) {
  const std::string path =
      StrCat(testing::TempDir(), "/portafilter_determinism_", getpid());
  const Context context = {Device::Cuda()};
  const ConvProblem problem = Layers()[0].Forward();
  for (const bool deterministic : {false, true}) {
    ASSERT_OK_AND_ASSIGN(
        const ConvRequest request,
        GpuConv({.deterministic = deterministic}).RequestFor(context, problem));
    TuningFile(path).Store(KeyOf(request), {.choice = {"direct"}});
  }
  SetGpuTuningFile(path);
  const auto free_to_choose = GpuConv({}).Prepare(context, problem);
  ExpectTheSameBits();
  SetGpuTuningFile("");
  std::filesystem::remove(path);
  std::filesystem::remove(path + ".lock");
  ASSERT_OK(free_to_choose.status());
  EXPECT_EQ((*free_to_choose)->choice.solver, "direct");
}

// Like the huge layers, it needs the GPU to itself.
class HugeAllocationTest : public DeterminismTest {};

TEST_F(HugeAllocationTest, LeavesDeterministicBitsOrAnError) {
  int runs = 0;
  std::vector<std::shared_ptr<void>> taken;
  for (const size_t spare_mib : {512, 32, 8, 4}) {
    DropGpuPlans();
    ASSERT_OK(CuDNNState::FreeAllWorkspaces());
    size_t free = 0;
    size_t total = 0;
    ASSERT_OK(PF_CUDA(cudaMemGetInfo, &free, &total));
    if (free <= spare_mib << 20) continue;
    const auto block = CudaRuntime().Allocate(0, free - (spare_mib << 20));
    if (!block.ok()) continue;
    taken.push_back(*block);
    if (const auto digest = Digest(); digest.ok()) {
      EXPECT_EQ(*digest, first_) << "with " << spare_mib << " MiB free";
      ++runs;
    } else {
      EXPECT_EQ(digest.status().code(), StatusCode::kOutOfMemory)
          << digest.status();
    }
  }
  EXPECT_GT(runs, 0);
  taken.clear();
  ExpectTheSameBits();
}

}  // namespace
}  // namespace portafilter
