// Plans and workspaces under threads, streams and CUDA graphs; the checks that
// a search relies on; and cuDNN's engines one by one.
#include "operators/conv/gpu_conv.h"

#include <array>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "core/cuda/cudnn_state.h"
#include "core/cuda/recording.h"
#include "core/cuda/stream.h"
#include "operators/conv/solvers/libraries/cudnn_engines.h"
#include "operators/conv/solvers/libraries/pointwise.h"
#include "operators/conv/verify/gpu_lab.h"
#include "operators/conv/verify/problem_tensors.h"
#include "operators/conv/verify/sampled_reference.h"
#include "tests/support/devices.h"
#include "tests/support/log_capture.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr Device kGpu = Device::Cuda();

class GpuConvTest : public GpuTest {};

// An FFT keeps its intermediate results in the workspace, so a clash shows.
ConvPolicy NeedsWorkspace() {
  return {.forced = {/*FFT*/ 4, kNotForced, kNotForced}};
}

ConvProblem Forward(int64_t batch) {
  return *ParseProblem(StrCat("fprop+bias f32 nchw n", batch,
                              " c32 k32 i28x28 o28x28 f5x5 p2x2"));
}

// Tensors with their expected results, on a stream of their own.
struct Job {
  static StatusOr<Job> Create(const ConvProblem& problem, uint64_t seed) {
    PF_ASSIGN_OR_RETURN(const auto stream, CreateStream());
    const Context context = {kGpu, stream.get()};
    PF_ASSIGN_OR_RETURN(const ProblemTensors tensors,
                        ProblemTensors::Create(context, problem, seed));
    PF_ASSIGN_OR_RETURN(
        const SampledReference reference,
        SampledReference::Create(context, problem, tensors.buffers()));
    return Job{stream, context, problem, tensors, reference};
  }

  Status Run(GpuConv& conv) const {
    return conv.Run(context, problem, tensors.buffers());
  }

  Status Check() const {
    PF_RETURN_IF_ERROR(reference.Check({}).status());
    return tensors.CheckGuards();
  }

  std::shared_ptr<CUstream_st> stream;
  Context context;
  ConvProblem problem;
  ProblemTensors tensors;
  SampledReference reference;
};

TEST_F(GpuConvTest, OneThreadAlternatesStreams) {
  ASSERT_OK_AND_ASSIGN(const Job one, Job::Create(Forward(64), 1));
  ASSERT_OK_AND_ASSIGN(const Job other, Job::Create(Forward(64), 2));
  GpuConv conv(NeedsWorkspace());
  for (int round = 0; round < 10; ++round) {
    ASSERT_OK(one.Run(conv));
    ASSERT_OK(other.Run(conv));
  }
  EXPECT_OK(one.Check());
  EXPECT_OK(other.Check());
}

TEST_F(GpuConvTest, ThreadsHaveStatesOfTheirOwn) {
  ASSERT_OK_AND_ASSIGN(const CuDNNState* main_state, CuDNNState::Get(0, 0));
  std::vector<std::jthread> threads(8);
  for (int t = 0; t < std::ssize(threads); ++t) {
    threads[t] = std::jthread([=] {
      EXPECT_NE(*CuDNNState::Get(0, 0), main_state);
      GpuConv conv(t % 2 == 0 ? NeedsWorkspace() : ConvPolicy());
      for (int round = 0; round < 4; ++round) {
        ASSERT_OK_AND_ASSIGN(const Job job,
                             Job::Create(Forward(1 + (t + round) % 5), t));
        ASSERT_OK(job.Run(conv));
        EXPECT_OK(job.Check());
      }
    });
  }
}

TEST_F(GpuConvTest, AnOperatorMovesBetweenThreads) {
  ASSERT_OK_AND_ASSIGN(const Job job, Job::Create(Forward(2), 1));
  GpuConv conv({});
  for (int round = 0; round < 3; ++round) {
    ASSERT_OK(job.tensors.ResetResults());
    std::thread([&] { EXPECT_OK(job.Run(conv)); }).join();
    EXPECT_OK(job.Check());
  }
}

TEST_F(GpuConvTest, AGraphOutlivesItsThreadAndWorkspace) {
  ASSERT_OK_AND_ASSIGN(const Job job, Job::Create(Forward(4), 1));
  std::shared_ptr<CUgraphExec_st> graph;
  std::thread([&] {
    GpuConv conv(NeedsWorkspace());
    ASSERT_OK(job.Run(conv));
    ASSERT_OK_AND_ASSIGN(
        graph, CaptureGraph(job.context.stream, [&] { return job.Run(conv); }));
  }).join();
  ASSERT_NE(graph, nullptr);
  // This would take over whatever memory the thread had freed.
  ASSERT_OK_AND_ASSIGN(const Job bystander, Job::Create(Forward(4), 2));
  GpuConv conv(NeedsWorkspace());
  ASSERT_OK(bystander.Run(conv));
  ASSERT_OK(job.tensors.ResetResults());
  ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), job.context.stream));
  EXPECT_OK(job.Check());
  EXPECT_OK(bystander.Check());
}

// The nodes of a capture that follow no other.
StatusOr<size_t> CountRoots(Stream stream) {
  PF_ASSIGN_OR_RETURN(const Capture capture, CaptureOf(stream));
  size_t roots = 0;
  PF_RETURN_IF_ERROR(
      PF_CUDA(cudaGraphGetRootNodes, capture.graph, nullptr, &roots));
  return roots;
}

TEST_F(GpuConvTest, OnlyOurOwnPassesAreBranchesOfAGraph) {
  const ConvProblem problem = *ParseProblem(
      "dgrad+wgrad f32 nchw n32 c3 k64 i96x96 o48x48 f7x7 s2x2 p3x3");
  for (const auto& [solver, branches] :
       {std::pair("few_channels", 2U), std::pair("cudnn", 1U)}) {
    ASSERT_OK_AND_ASSIGN(const Job job, Job::Create(problem, 1));
    const Stream stream = job.context.stream;
    GpuConv conv({.solver = solver});
    ASSERT_OK(job.Run(conv));
    ASSERT_OK_AND_ASSIGN(
        const auto graph, CaptureGraph(stream, [&]() -> Status {
          PF_RETURN_IF_ERROR(job.Run(conv));
          PF_ASSIGN_OR_RETURN(const size_t roots, CountRoots(stream));
          EXPECT_EQ(roots, branches) << solver;
          return job.Run(conv);
        }));
    ASSERT_OK(job.tensors.ResetResults());
    ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), stream));
    EXPECT_OK(job.Check()) << solver;
  }
}

TEST_F(GpuConvTest, BranchesFollowEarlierWorkAndPrecedeLaterWork) {
  // The large copy would end long after a small one that did not wait for it.
  constexpr size_t kLarge = 256 << 20;
  ASSERT_OK_AND_ASSIGN(const auto owned, CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto memory,
                       CudaRuntime().Allocate(0, 2 * kLarge + 3));
  const Stream stream = owned.get();
  auto* const source = static_cast<std::byte*>(memory.get());
  std::byte* const copy = source + kLarge;
  std::byte* const seen = copy + kLarge;
  const auto move = [&](void* to, const void* from, size_t bytes) {
    return PF_CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, stream);
  };
  const std::function<Status()> large = [&] {
    return move(copy, source, kLarge);
  };
  const std::function<Status()> small = [&] { return move(seen, copy - 1, 1); };
  for (const auto& branches :
       {std::pair(large, small), std::pair(small, large)}) {
    ASSERT_OK_AND_ASSIGN(
        const auto graph, CaptureGraph(stream, [&]() -> Status {
          PF_RETURN_IF_ERROR(
              PF_CUDA(cudaMemsetAsync, source, 7, kLarge, stream));
          PF_RETURN_IF_ERROR(
              RecordBranches(stream, branches.first, branches.second));
          PF_RETURN_IF_ERROR(move(seen + 1, seen - 1, 1));
          return move(seen + 2, seen, 1);
        }));
    ASSERT_OK(PF_CUDA(cudaMemsetAsync, source, 0, 2 * kLarge + 3, stream));
    ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), stream));
    std::array<uint8_t, 3> values = {};
    ASSERT_OK(move(values.data(), seen, values.size()));
    ASSERT_OK(PF_CUDA(cudaStreamSynchronize, stream));
    EXPECT_EQ(values, (std::array<uint8_t, 3>{7, 7, 7}));
  }
  EXPECT_ERROR(RecordBranches(stream, small, small), "not being captured");
}

TEST_F(GpuConvTest, ACapturePutsOffTheSearch) {
  ASSERT_OK_AND_ASSIGN(const Job job, Job::Create(Forward(7), 1));
  GpuConv conv({.search = true});
  LogCapture log;
  ASSERT_OK_AND_ASSIGN(const auto graph, CaptureGraph(job.context.stream, [&] {
                         return job.Run(conv);
                       }));
  EXPECT_EQ(log.Count("search: "), 0);
  ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), job.context.stream));
  EXPECT_OK(job.Check());
  ASSERT_OK(job.Run(conv));
  EXPECT_GT(log.Count("search: "), 0);
}

TEST_F(GpuConvTest, ACapturePutsOffTheCheckAndSaysSo) {
  ASSERT_OK_AND_ASSIGN(const Job job, Job::Create(Forward(11), 1));
  GpuConv conv({});
  LogCapture log;
  ASSERT_OK_AND_ASSIGN(const auto graph, CaptureGraph(job.context.stream, [&] {
                         return job.Run(conv);
                       }));
  EXPECT_EQ(log.Count("unchecked for fprop+bias f32 nchw n11"), 1);
  EXPECT_EQ(log.Count(" unchecked cache=miss"), 1);
  ASSERT_OK(job.Run(conv));
  EXPECT_EQ(log.Count("source=rule cache=miss"), 1);
}

TEST_F(GpuConvTest, AConstantFilterIsPackedOnceForEachAddress) {
  const ConvProblem problem = *ParseProblem(
      "fprop+bias+gelu f16 nchw n2 c3 k32 i20x20 o20x20 f3x3 p1x1 "
      "constant_filter");
  for (const char* solver : {"few_channels", "via_nhwc"}) {
    ASSERT_OK_AND_ASSIGN(const Job one, Job::Create(problem, 1));
    ASSERT_OK_AND_ASSIGN(const Job other, Job::Create(problem, 2));
    GpuConv conv({.solver = solver});
    LogCapture log;
    ASSERT_OK(one.Run(conv));
    std::thread([&] { EXPECT_OK(one.Run(conv)); }).join();
    ASSERT_OK_AND_ASSIGN(
        const auto graph,
        CaptureGraph(one.context.stream, [&] { return one.Run(conv); }));
    EXPECT_EQ(log.Count("packed the filter"), 1);
    EXPECT_OK(one.Check());

    ASSERT_OK(other.Run(conv));
    EXPECT_EQ(log.Count("packed the filter"), 2);
    EXPECT_OK(other.Check());
    ASSERT_OK(one.tensors.ResetResults());
    ASSERT_OK(PF_CUDA(cudaGraphLaunch, graph.get(), one.context.stream));
    EXPECT_OK(one.Check()) << "the graph keeps what it was given";
  }
}

TEST_F(GpuConvTest, VerificationCatchesFaultyPlans) {
  const ConvProblem problem = Forward(2);
  const size_t bytes = problem.geometry.y_size() * sizeof(float);
  ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                       rig::MakeRequest(problem, {.solver = "direct"}));
  ASSERT_OK_AND_ASSIGN(const ChosenPlan right,
                       GpuSelector().planner().ByRule(request));
  GpuLab lab({kGpu});
  ASSERT_OK_AND_ASSIGN(const auto trial, lab.Prepare(request));
  // Runs the right plan, then fills some bytes of the output or the workspace.
  const auto spoil = [&](bool output, int64_t offset, size_t count, int byte) {
    return trial->Verify(
        {100, [&](const ConvBuffers& buffers, const ConvLaunch& launch) {
           PF_RETURN_IF_ERROR(right.plan.run(buffers, launch));
           std::byte* base =
               output ? static_cast<std::byte*>(buffers.out) : launch.workspace;
           return CudaRuntime().FillBytes(base + offset, byte, count, nullptr);
         }});
  };
  EXPECT_ERROR(spoil(true, bytes, 1, 0), "past the bounds of the output");
  EXPECT_ERROR(spoil(true, -4, 1, 0), "before the bounds of the output");
  EXPECT_ERROR(spoil(false, 100, 1, 0), "past the bounds of the workspace");
  EXPECT_ERROR(spoil(true, 4000, 4, 0xff), "value 1000 of the output");
  EXPECT_ERROR(spoil(true, bytes - 112, 112, 0), "of the output is 0");
  EXPECT_ERROR(trial->Verify({0, [](const ConvBuffers&,
                                    const ConvLaunch&) { return OkStatus(); }}),
               "nan, not");
  EXPECT_OK(spoil(false, 0, 100, 0));
}

TEST_F(GpuConvTest, NoSearchedReluHidesANan) {
  for (const char* text :
       {"fprop+bias+relu f16 nhwc n2 c64 k64 i14x14 o14x14 f3x3 p1x1",
        "fprop+bias+residual+relu bf16 nhwc n2 c64 k128 i14x14 o14x14"}) {
    ASSERT_OK_AND_ASSIGN(
        const ConvRequest request,
        rig::MakeRequest(*ParseProblem(text), {.search = true}));
    GpuLab lab({Device::Cuda()});
    std::vector<ConvChoice> passed;
    EXPECT_OK(GpuSelector().Explain(
        request, lab, [&](const ConvRequest& asked, const Verdict& verdict) {
          if (asked.problem == request.problem && verdict.passed_over.ok()) {
            passed.push_back(verdict.choice);
          }
        }));
    EXPECT_FALSE(passed.empty());
    for (const ConvChoice& choice : passed) {
      ASSERT_OK_AND_ASSIGN(const ChosenPlan chosen,
                           GpuSelector().planner().Replay(request, choice));
      EXPECT_TRUE(ComputesCorrectly(request, chosen.plan, 0)) << choice;
    }
  }
}

TEST_F(GpuConvTest, TheRuleIsRightAtAnyAlignment) {
  for (int seed = 0; seed < 500; ++seed) {
    Random random(seed);
    ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                         rig::MakeRequest(RandomProblem(random), {}));
    ASSERT_OK_AND_ASSIGN(const ChosenPlan chosen,
                         GpuSelector().planner().ByRule(request));
    EXPECT_TRUE(ComputesCorrectly(request, chosen.plan, seed)) << chosen.choice;
  }
}

TEST_F(GpuConvTest, AFilterGradientHonoursUnequalPads) {
  for (const char* text : {"wgrad f32 nchw n1 c1 k1 i24 o22 f4 d2 p1",
                           "wgrad f64 nhwc n1 c8 k1 i7x5 o3x7 f4x4 s3x1 p1x2",
                           "wgrad f16 nhwc n2 c32 k32 i8x8 o4x4 f3x3 s2x2"}) {
    for (const bool tensor_cores : {false, true}) {
      ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                           rig::MakeRequest(*ParseProblem(text),
                                            {.tensor_cores = tensor_cores}));
      ASSERT_OK_AND_ASSIGN(const ChosenPlan chosen,
                           GpuSelector().planner().ByRule(request));
      EXPECT_TRUE(ComputesCorrectly(request, chosen.plan, 0)) << chosen.choice;
    }
  }
}

// cuDNN 9.19 ranks an engine for it that is off by several percent.
TEST_F(GpuConvTest, NoEngineOfferedForALargeFilterGradientIsInexact) {
  for (const char* problem :
       {"wgrad f32 nhwc n24 c96 k256 g2 i27x27 o27x27 f5x5 p2x2",
        "wgrad bf16 nhwc n128 c32 k16 i112x112 o112x112"}) {
    ASSERT_OK_AND_ASSIGN(
        const ConvRequest request,
        rig::MakeRequest(
            *ParseProblem(problem),
            {.search = true, .workspace_limit = kNoLimit, .solver = "cudnn"}));
    GpuLab lab({Device::Cuda()});
    int timed = 0;
    EXPECT_OK(GpuSelector().Explain(
        request, lab, [&](const ConvRequest&, const Verdict& verdict) {
          timed += verdict.passed_over.ok() ? 1 : 0;
          EXPECT_NE(verdict.passed_over.code(), StatusCode::kInternal)
              << verdict.choice << ": " << verdict.passed_over;
        }));
    EXPECT_GT(timed, 1) << problem;
  }
}

class PointwiseTest : public SolverTest {};

TEST_F(PointwiseTest, MatchesTheReference) {
  CheckRandomProblems(PointwiseSolver(), 20, [](Random& random) {
    ConvProblem problem = RandomProblem(random);
    const int64_t size = random.Pick({1, 49, 200});
    problem.geometry = {random.Between(1, 4), random.Pick({3, 16, 72}),
                        random.Pick({1, 10, 64})};
    problem.geometry.axes[2] = {size, size};
    return problem;
  });
}

// Whatever the rule could fall back on must be right too, scale and all.
TEST_F(GpuConvTest, EveryEngineThatBuildsIsRight) {
  const ConvSolver& solver = CudnnEnginesSolver();
  int checked = 0;
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    ConvProblem problem = RandomProblem(random).WithoutEpilogue();
    problem =
        problem.wgrad ? problem.OnlyFilterGradient() : problem.OnlyDataPass();
    if (problem.pass_count() == 0) continue;
    ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                         rig::MakeRequest(problem, {}));
    if (!solver.CheckApplicable(request).ok()) continue;
    const auto candidates = solver.Candidates(request);
    if (!candidates.ok()) continue;
    for (const Candidate& candidate : *candidates) {
      if (candidate.compiles) continue;
      const auto built = GpuSelector().planner().Build(
          solver, request, candidate.config, nullptr);
      if (!built.ok()) continue;
      ++checked;
      EXPECT_TRUE(ComputesCorrectly(request, built->plan, seed))
          << built->choice;
    }
  }
  EXPECT_GT(checked, 150);
}

}  // namespace
}  // namespace portafilter
