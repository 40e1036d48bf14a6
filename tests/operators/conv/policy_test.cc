// Each policy argument has its effect on a GPU.
#include <cmath>
#include <thread>

#include "core/cuda/cudnn_state.h"
#include "tests/operators/conv/layer.h"
#include "tests/support/devices.h"
#include "tests/support/log_capture.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr Device kGpu = Device::Cuda();
const double kTrueFloat32 = ConvTolerance(DataType::kFloat32, false);
const double kTf32 = ConvTolerance(DataType::kFloat32, true);

class PolicyTest : public GpuTest {};

bool Holds(const std::string& text, const std::string& words) {
  return text.find(words) != std::string::npos;
}

LayerRun RunRandom(const Layer& layer, const ConvProblem& problem,
                   const std::string& args) {
  Random random(1);
  return RunLayer(kGpu, layer, problem, RandomInputs(problem, random), args);
}

// A new thread starts with no plans and no workspace.
template <typename Body>
void OnNewThread(const Body& body) {
  std::thread(body).join();
}

size_t WorkspaceBytes(int cudnn_state = 0) {
  return (*CuDNNState::Get(0, cudnn_state))->workspace_bytes();
}

TEST_F(PolicyTest, EveryForcedAlgorithmRunsOrSaysWhichCan) {
  const std::pair<CudnnPass, const char*> passes[] = {
      {kFprop, "force_algo_fwd"},
      {kWgrad, "force_algo_wgrad"},
      {kDgrad, "force_algo_dgrad"}};
  for (const bool transposed : {false, true}) {
    const Layer layer = SquareLayer(transposed, 2, 8, 12, 3);
    for (const auto& [pass, argument] : passes) {
      const bool forward = pass == (transposed ? kDgrad : kFprop);
      const ConvProblem problem = forward ? layer.Forward() : layer.Backward();
      int ran = 0;
      for (const std::string_view name : AlgorithmNames(pass)) {
        const std::string args = StrCat(argument, "=", name);
        LogCapture log;
        const Status status = RunRandom(layer, problem, args).status;
        if (!status.ok()) {
          EXPECT_ERROR(status, StrCat("algorithm ", name));
          EXPECT_ERROR(status, "Those that can: ");
          continue;
        }
        ++ran;
        EXPECT_TRUE(Holds(log.Last(), StrCat("cudnn_numbered:", name)))
            << log.Last();
        EXPECT_TRUE(LayerIsRight(kGpu, layer, problem, args, 4 * kTf32));
      }
      EXPECT_GE(ran, 4) << argument;
    }
  }
}

// Small integers tell the two apart: a matrix product is exact and an FFT is
// not.
TEST_F(PolicyTest, TheForcedAlgorithmIsTheOneThatRuns) {
  const Layer layer = SquareLayer(false, 2, 8, 12, 3);
  const ConvProblem problem = layer.Forward().WithoutEpilogue();
  Random random(1);
  ConvInputs inputs = RandomInputs(problem, random);
  for (Values* values : {&inputs.x, &inputs.w}) {
    for (double& value : *values) value = std::round(3 * value);
  }
  const Values exact = ReferenceResults(problem, inputs).out.values;
  EXPECT_EQ(RunLayer(kGpu, layer, problem, inputs, "force_algo_fwd=0").out,
            exact);
  const Values fft = RunLayer(kGpu, layer, problem, inputs,
                              "force_algo_fwd=FFT enable_tensor_core=0")
                         .out;
  EXPECT_NE(fft, exact);
  EXPECT_TRUE(AllNear(fft, exact, 1e-4));
}

// Algorithm 0 of each pass takes every NCHW float32 problem.
TEST_F(PolicyTest, EveryMixOfForcedPassesWorks) {
  for (int seed = 0; seed < 96; ++seed) {
    Random random(seed);
    const Layer layer =
        RandomLayer(random, seed / 8 % 2 == 1, 1 + seed / 16 % 3, Order::kNchw,
                    1 + seed / 48, DataType::kFloat32);
    const std::string args =
        StrCat("enable_tensor_core=0 force_algo=[", seed % 2 - 1, ":",
               seed / 2 % 2 - 1, ":", seed / 4 % 2 - 1, "]");
    ConvProblem backward = layer.Backward();
    backward.accumulate = random.OneIn(2);
    backward.scale = 0.5;
    EXPECT_TRUE(LayerIsRight(kGpu, layer, layer.Forward(), args, kTrueFloat32));
    EXPECT_TRUE(LayerIsRight(kGpu, layer, backward, args, kTrueFloat32));
  }
}

// Which of its algorithms cuDNN offers depends on the type and the order.
TEST_F(PolicyTest, ForcingWorksInEveryTypeAndOrder) {
  for (const DataType type : kFloatTypes) {
    for (const Order order : {Order::kNchw, Order::kNhwc}) {
      const Layer layer = SquareLayer(false, 2, 16, 9, 3, type, order);
      for (const std::string pass : {"fwd", "wgrad", "dgrad"}) {
        const ConvProblem problem =
            pass == "fwd" ? layer.Forward() : layer.Backward();
        std::string args = StrCat("force_algo_", pass, "=1");
        const Status first = RunRandom(layer, problem, args).status;
        if (type == DataType::kFloat64 && order == Order::kNhwc &&
            pass != "fwd") {
          EXPECT_ERROR(first, "Those that can: none");
          continue;
        }
        if (!first.ok()) {
          EXPECT_ERROR(first, " (0)");
          args.back() = '0';
        }
        EXPECT_TRUE(LayerIsRight(kGpu, layer, problem, args,
                                 ConvTolerance(type, true)));
      }
    }
  }
}

TEST_F(PolicyTest, ForcingConflictsAreErrors) {
  const Layer layer = SquareLayer(false, 2, 8, 12, 3);
  EXPECT_ERROR(
      RunRandom(layer, layer.Backward(), "deterministic=1 force_algo_wgrad=0")
          .status,
      "not deterministic");
  const Status limited =
      RunRandom(layer, layer.Forward(), "ws_nbytes_limit=0 force_algo_fwd=FFT")
          .status;
  EXPECT_ERROR(limited, "ws_nbytes_limit");
  EXPECT_ERROR(limited, "IMPLICIT_GEMM (0)");
  EXPECT_ERROR(limited, "problem: fprop+bias f32 nchw n2 c8 k8 i12x12");
}

TEST_F(PolicyTest, WorkspaceLimitHolds) {
  const Layer layer = SquareLayer(false, 8, 32, 24, 3, DataType::kFloat16);
  const double tolerance = ConvTolerance(layer.data_type, true);
  constexpr size_t kSmall = 100'000;
  OnNewThread([&] {
    EXPECT_OK(RunRandom(layer, layer.Backward(), "ws_nbytes_limit=-1").status);
    EXPECT_GT(WorkspaceBytes(), kSmall) << "the limits below would not bind";
  });
  for (const size_t limit : {size_t{0}, kSmall}) {
    for (const char* search : {"", " exhaustive_search=1"}) {
      OnNewThread([&] {
        for (const ConvProblem& problem : {layer.Forward(), layer.Backward()}) {
          EXPECT_TRUE(LayerIsRight(kGpu, layer, problem,
                                   StrCat("ws_nbytes_limit=", limit, search),
                                   tolerance));
        }
        EXPECT_LE(WorkspaceBytes(), limit);
      });
    }
  }
}

TEST_F(PolicyTest, CudnnStatePicksAWorkspaceOfItsOwn) {
  const Layer layer = SquareLayer(false, 2, 8, 12, 3);
  OnNewThread([&] {
    EXPECT_OK(
        RunRandom(layer, layer.Forward(), "force_algo_fwd=FFT cudnn_state=2")
            .status);
    EXPECT_GT(WorkspaceBytes(2), 0U);
    EXPECT_EQ(WorkspaceBytes(0), 0U);
  });
}

TEST_F(PolicyTest, DeterministicRunsRepeatBitForBit) {
  for (const DataType type : {DataType::kFloat32, DataType::kBFloat16}) {
    for (const bool transposed : {false, true}) {
      const Layer layer = SquareLayer(transposed, 16, 6, 40, 5, type);
      const LayerRun first =
          RunRandom(layer, layer.Backward(), "deterministic=1");
      ASSERT_OK(first.status);
      for (int run = 0; run < 5; ++run) {
        OnNewThread([&] {
          const LayerRun next =
              RunRandom(layer, layer.Backward(), "deterministic=1");
          EXPECT_TRUE(next.out == first.out && next.dw == first.dw &&
                      next.db == first.db);
        });
      }
    }
  }
}

TEST_F(PolicyTest, TensorCoresOffGivesFloat32Accuracy) {
  const Layer layer =
      SquareLayer(false, 2, 64, 16, 3, DataType::kFloat32, Order::kNhwc);
  for (const ConvProblem& problem : {layer.Forward(), layer.Backward()}) {
    for (const std::string how :
         {"", " exhaustive_search=1", " force_algo=[1:1:1]"}) {
      EXPECT_TRUE(LayerIsRight(kGpu, layer, problem,
                               "enable_tensor_core=0" + how, kTrueFloat32));
    }
    // With them it is TF32, which that tolerance tells apart.
    EXPECT_TRUE(LayerIsRight(kGpu, layer, problem, "", kTf32));
    EXPECT_FALSE(LayerIsRight(kGpu, layer, problem, "", kTrueFloat32));
  }
}

TEST_F(PolicyTest, NvidiasOverrideTurnsTf32Off) {
  const ScopedVariable no_tf32("NVIDIA_TF32_OVERRIDE", "0");
  // One of our kernels takes it, which no library's switch would reach.
  const Layer layer = SquareLayer(false, 16, 3, 61, 3);
  for (const ConvProblem& problem : {layer.Forward(), layer.Backward()}) {
    EXPECT_TRUE(LayerIsRight(kGpu, layer, problem, "", kTrueFloat32));
  }
}

TEST_F(PolicyTest, Float16ComputeSumsInFloat16OnlyWhenAsked) {
  const Layer layer =
      SquareLayer(false, 2, 256, 6, 3, DataType::kFloat16, Order::kNhwc);
  const ConvProblem problem = layer.Forward().WithoutEpilogue();
  const double one_rounding = 1.1 * UnitRoundoff(layer.data_type);
  EXPECT_TRUE(LayerIsRight(kGpu, layer, problem, "", one_rounding));
  LogCapture log;
  EXPECT_FALSE(LayerIsRight(kGpu, layer, problem,
                            "float16_compute=1 solver=cudnn", one_rounding));
  EXPECT_TRUE(Holds(log.Last(), "cudnn:f16/")) << log.Last();
  EXPECT_TRUE(LayerIsRight(kGpu, layer, problem, "float16_compute=1", 0.05));
}

TEST_F(PolicyTest, SearchTimesCandidatesOncePerProcess) {
  const Layer layer = SquareLayer(false, 3, 24, 19, 3);
  const auto run = [&](const std::string& args) {
    EXPECT_TRUE(LayerIsRight(kGpu, layer, layer.Forward(), args, kTf32));
  };
  LogCapture log;
  run("");
  EXPECT_EQ(log.Count("search: "), 0);
  EXPECT_TRUE(Holds(log.Last(), "source=rule cache=miss")) << log.Last();

  run("exhaustive_search=1");
  const int timings = log.Count(" time=");
  EXPECT_GE(timings, 2);
  EXPECT_TRUE(Holds(log.Last(), "source=search cache=miss")) << log.Last();

  run("exhaustive_search=1");
  EXPECT_TRUE(Holds(log.Last(), "cache=hit")) << log.Last();
  OnNewThread([&] { run("exhaustive_search=1"); });
  EXPECT_TRUE(Holds(log.Last(), "source=record cache=miss")) << log.Last();
  EXPECT_EQ(log.Count(" time="), timings);
}

TEST_F(PolicyTest, SolverForcesASolverByName) {
  const Layer layer = SquareLayer(false, 2, 8, 12, 3);
  LogCapture log;
  EXPECT_TRUE(
      LayerIsRight(kGpu, layer, layer.Backward(), "solver=direct", kTf32));
  EXPECT_TRUE(Holds(log.Last(), "solver=direct ")) << log.Last();
  EXPECT_TRUE(
      LayerIsRight(kGpu, layer, layer.Backward(), "solver=cudnn", kTf32));
  EXPECT_TRUE(Holds(log.Last(), "solver=split(cudnn:")) << log.Last();
  EXPECT_ERROR(RunRandom(layer, layer.Forward(), "solver=magic").status,
               "no solver 'magic'");
}

}  // namespace
}  // namespace portafilter
