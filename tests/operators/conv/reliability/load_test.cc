// Many threads and many shapes on one GPU.
#include <algorithm>
#include <vector>

#include "core/cuda/cudnn_state.h"
#include "core/cuda/stream.h"
#include "tests/operators/conv/layer.h"
#include "tests/operators/conv/reliability/gpu_job.h"
#include "tests/operators/conv/reliability/threads.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class ConvLoadTest : public GpuTest {};

// An FFT keeps its intermediate results in the workspace.
GpuConv ConvWithWorkspace() {
  return GpuConv({.forced = {/*FFT*/ 4, kNotForced, kNotForced}});
}

ConvProblem FftProblem(int64_t batch) {
  return *ParseProblem(
      StrCat("fprop f32 nchw n", batch, " c32 k32 i28x28 o28x28 f5x5 p2x2"));
}

TEST_F(ConvLoadTest, SixteenThreadsRunMixedShapesAndLeaveNoWorkspace) {
  const size_t before = CuDNNState::AllWorkspaceBytes();
  OnThreads(16, [](int thread) {
    ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
    ASSERT_OK_AND_ASSIGN(
        const GpuJob fft_job,
        GpuJob::Create(FftProblem(1 + thread % 5), stream.get(), thread));
    std::vector<GpuJob> jobs;
    // Neighbours share two of their three shapes.
    for (int seed = thread; seed < thread + 3; ++seed) {
      Random random(seed);
      ASSERT_OK_AND_ASSIGN(
          const GpuJob job,
          GpuJob::Create(RandomProblem(random), stream.get(), thread));
      jobs.push_back(job);
    }
    GpuConv fft = ConvWithWorkspace();
    GpuConv conv({});
    for (int round = 0; round < 10; ++round) {
      ASSERT_OK(fft_job.Run(fft));
      for (const GpuJob& job : jobs) ASSERT_OK(job.Run(conv));
    }
    EXPECT_OK(fft_job.Check());
    for (const GpuJob& job : jobs) EXPECT_OK(job.Check());
    EXPECT_GT((*CuDNNState::Get(0, 0))->workspace_bytes(), 0U);
  });
  EXPECT_EQ(CuDNNState::AllWorkspaceBytes(), before);
}

TEST_F(ConvLoadTest, AGraphOutlivesTenThousandOtherShapesButTheirPlansDoNot) {
  OnThreads(1, [](int /*thread*/) {
    ASSERT_OK_AND_ASSIGN(const auto stream, CreateStream());
    ASSERT_OK_AND_ASSIGN(const GpuJob job,
                         GpuJob::Create(FftProblem(2), stream.get()));
    GpuConv fft = ConvWithWorkspace();
    ASSERT_OK(job.RunAndCheck(fft));
    ASSERT_OK_AND_ASSIGN(const auto graph, CaptureGraph(stream.get(), [&] {
                           return fft.Run(job.context, job.problem,
                                          job.tensors.buffers());
                         }));

    GpuConv cheap_to_plan({.solver = "direct"});
    std::vector<std::weak_ptr<const Selection>> plans;
    ConvProblem problem = *ParseProblem("fprop f32 nchw n1 c1 k1 i2 o2");
    for (int shape = 1; shape <= 10'000; ++shape) {
      problem.geometry.batch = shape;
      ASSERT_OK_AND_ASSIGN(const auto plan,
                           cheap_to_plan.Prepare(job.context, problem));
      plans.push_back(plan);
    }
    EXPECT_EQ(std::ranges::count_if(
                  plans, [](const auto& plan) { return !plan.expired(); }),
              1024);
    // This one makes the workspace grow.
    ASSERT_OK_AND_ASSIGN(const GpuJob larger,
                         GpuJob::Create(FftProblem(64), stream.get()));
    ASSERT_OK(larger.RunAndCheck(fft));

    ASSERT_OK(job.tensors.ResetResults());
    ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), stream.get()));
    EXPECT_OK(job.Check());
  });
}

}  // namespace
}  // namespace portafilter
