// cuDNN ranks engines and builds plans for a GPU that is only described to it,
// so selection runs here with the real solvers. Nothing is executed.
#include <algorithm>
#include <cmath>

#include "core/cuda/cudnn_library.h"
#include "operators/conv/rates.h"
#include "operators/conv/selection/selector.h"
#include "operators/conv/solvers/libraries/cudnn/dimensions.h"
#include "operators/conv/solvers/libraries/cudnn/engine.h"
#include "operators/conv/solvers/libraries/cudnn/graph.h"
#include "operators/conv/solvers/libraries/cudnn_engines.h"
#include "operators/conv/solvers/solver_list.h"
#include "tests/support/conv_reference.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr char kH100[] = R"({
  "deviceName": "H100", "deviceVer": 900, "oriDeviceVer": 900,
  "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
  "multiProcessorCount": 132, "warpSize": 32, "supportCoopLaunch": 1,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "regsPerBlock": 65536,
  "maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
  "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000, "l2CacheSize": 52428800,
  "totalGlobalMem": 85000000000})";

GpuInfo H100() {
  return {"H100", 90, 132, size_t{80} << 30, 50 << 20, 227 << 10};
}

decltype(&cudnnBackendSetAttribute) set_attribute = nullptr;
cudnnBackendDescriptor_t described_gpu = nullptr;

// Gives descriptors the described GPU where they would ask the handle for one.
cudnnStatus_t SetWithoutHandle(cudnnBackendDescriptor_t descriptor,
                               cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t type, int64_t count,
                               const void* values) {
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  const auto set_gpu = [&](cudnnBackendAttributeName_t attribute) {
    return set_attribute(descriptor, attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                         1, static_cast<const void*>(&described_gpu));
  };
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return set_gpu(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  const cudnnStatus_t status =
      set_attribute(descriptor, name, type, count, values);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
    return set_gpu(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX)
    return set_gpu(CUDNN_ATTR_ENGINE_DEVICEPROP);
  return status;
}

// Finds every plan right, and each faster than the last, with no time passing.
class AgreeableLab final : public ConvLab, public ConvTrial {
 public:
  StatusOr<std::unique_ptr<ConvTrial>> Prepare(
      const ConvRequest& /*request*/) override {
    return std::make_unique<AgreeableLab>();
  }
  double Seconds() override { return 0; }
  Status Verify(const ConvPlan& /*plan*/) override { return OkStatus(); }
  StatusOr<double> Microseconds(const ConvPlan& /*plan*/,
                                int /*runs*/) override {
    return time_ *= 0.9;
  }

 private:
  double time_ = 100;
};

class CudnnEnginesTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!LoadCudnn().ok()) GTEST_SKIP() << LoadCudnn();
    if (set_attribute != nullptr) return;
    static const auto gpu =
        CudnnDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
            .SetArray(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                      CUDNN_TYPE_CHAR, sizeof(kH100), kH100)
            .Finalize();
    // The description's format is cuDNN's own, and may change.
    if (!gpu.ok()) GTEST_SKIP() << gpu.status();
    described_gpu = gpu->get();
    set_attribute = Cudnn().cudnnBackendSetAttribute;
    const_cast<CudnnLibrary&>(Cudnn()).cudnnBackendSetAttribute =
        SetWithoutHandle;
  }

  // The rule's candidates, each configured again from its name.
  static std::vector<ConfiguredEngine> Engines(const ConvProblem& problem,
                                               const ConvPolicy& policy) {
    const auto candidates = CudnnEnginesSolver().Candidates(
        {problem, policy, {.multiprocessors = 132}});
    EXPECT_OK(candidates) << problem;
    std::vector<ConfiguredEngine> engines;
    if (!candidates.ok()) return engines;
    for (const Candidate& candidate : *candidates) {
      const bool half = candidate.config.starts_with("f16/");
      const DataType usual = problem.type == DataType::kFloat64
                                 ? problem.type
                                 : DataType::kFloat32;
      const auto engine = ConfigureEngine(
          *DescribeGraph(problem, half ? DataType::kFloat16 : usual, nullptr),
          *ParseEngineSetting(candidate.config.substr(half ? 4 : 0)));
      EXPECT_OK(engine) << candidate.config << " for " << problem;
      if (engine.ok()) engines.push_back(*engine);
    }
    return engines;
  }
};

TEST_F(CudnnEnginesTest, EveryEngineOfferedReplaysAndKeepsThePolicy) {
  int checked = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed);
    ConvProblem problem = RandomProblem(random).WithoutEpilogue();
    problem =
        problem.wgrad ? problem.OnlyFilterGradient() : problem.OnlyDataPass();
    // Such a filter gradient may have no engine, and is then padded by us.
    if (problem.pass_count() == 0 ||
        (problem.wgrad && !HasEqualPads(problem.geometry)) ||
        !CudnnEnginesSolver().CheckApplicable({problem}).ok()) {
      continue;
    }
    const ConvPolicy policy = {
        .deterministic = random.OneIn(2),
        .tensor_cores = random.OneIn(2),
        .workspace_limit = random.OneIn(2) ? 0 : kNoLimit};
    for (const ConfiguredEngine& engine : Engines(problem, policy)) {
      ++checked;
      const EngineNotes& notes = engine.notes;
      EXPECT_LE(engine.workspace_bytes, policy.workspace_limit);
      EXPECT_FALSE(policy.deterministic &&
                   notes.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
      EXPECT_TRUE(policy.tensor_cores ||
                  !notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
      EXPECT_FALSE(notes.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
    }
  }
  EXPECT_GT(checked, 200);
}

TEST_F(CudnnEnginesTest, EveryRequestGetsAPlanThatFitsAndReplays) {
  ConvSelector selector(GpuSolvers(), "");
  AgreeableLab lab;
  for (int seed = 0; seed < 400; ++seed) {
    Random random(seed);
    ConvRequest request = {RandomProblem(random), {}, H100()};
    request.problem.geometry.batch *= random.Pick({1, 64});
    request.policy = {
        .search = seed % 20 == 0,
        .tensor_cores = !random.OneIn(4),
        .workspace_limit = random.Pick<size_t>({0, 100'000, kNoLimit})};
    ASSERT_OK_AND_ASSIGN(const Selection selection,
                         selector.Select(request, lab));
    EXPECT_LE(selection.plan.workspace_bytes, request.policy.workspace_limit);
    ASSERT_OK_AND_ASSIGN(const ChosenPlan replayed,
                         selector.planner().Replay(request, selection.choice));
    EXPECT_EQ(replayed.choice, selection.choice) << request.problem;
    EXPECT_EQ(replayed.plan.workspace_bytes, selection.plan.workspace_bytes);
  }
}

TEST_F(CudnnEnginesTest, AnOldCudnnIsNotAskedWhatWouldCrashIt) {
  const std::string sizes = " f16 nhwc n64 c32 k128 i5x6 o2x2 f2x1 s4x4 p4x0 ";
  const auto check = [&](const char* pass, const char* dilation,
                         size_t version) {
    return CudnnEnginesSolver().CheckApplicable(
        {*ParseProblem(pass + sizes + dilation), {}, H100(), version});
  };
  EXPECT_ERROR(check("dgrad", "d6x3", 91701), "divide by zero");
  EXPECT_OK(check("dgrad", "d6x3", 91801));
  EXPECT_OK(check("dgrad", "d5x3", 91701));
  EXPECT_OK(check("fprop", "d6x3", 91701));

  ASSERT_OK_AND_ASSIGN(
      const ChosenPlan chosen,
      ConvPlanner(GpuSolvers())
          .ByRule(
              {*ParseProblem("dgrad" + sizes + "d6x3"), {}, H100(), 91701}));
  EXPECT_EQ(StrCat(chosen.choice).find("cudnn"), std::string::npos);
}

TEST(SolverListTest, TheCpuKnowsEverySolversName) {
  std::vector<std::string_view> names;
  for (const ConvSolver* solver : GpuSolvers()) names.push_back(solver->name());
  EXPECT_TRUE(std::ranges::is_permutation(names, SolverNames()));
}

TEST(SolverListTest, EveryEstimateHasItsRatesOnEveryArchitecture) {
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    ConvRequest request = {RandomProblem(random), {}, H100()};
    request.gpu.compute_capability = random.Pick({80, 87, 90, 90, 90, 121});
    request.problem.geometry.channels *= random.Pick({1, 8});
    request.problem.geometry.filters *= random.Pick({1, 8});
    for (const ConvSolver* solver : GpuSolvers()) {
      if (!solver->CheckApplicable(request).ok()) continue;
      if (const auto work = solver->WorkOf(request, "")) {
        ASSERT_TRUE(std::isfinite(Microseconds(*work, request.gpu)))
            << work->kernel;
      }
    }
  }
}

TEST_F(CudnnEnginesTest, OnlyWhatFusesTakesAnOpenProblem) {
  const ConvPlanner planner(GpuSolvers());
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    ConvRequest request = {RandomOpenProblem(random), {}, H100()};
    if (seed % 10 == 0) request.problem.geometry.batch = 0;
    for (const ConvSolver* solver : planner.solvers()) {
      if (solver->name() == "halo" || solver->name() == "depthwise_nhwc")
        continue;
      EXPECT_EQ(solver->CheckApplicable(request).ok(),
                solver->name() == "general")
          << solver->name() << " on " << request.problem;
    }
    EXPECT_OK(planner.ByRule(request)) << request.problem;
  }
}

TEST_F(CudnnEnginesTest, DenseLayersGetTensorCoresUnlessBarred) {
  for (const char* pass : {"fprop", "dgrad", "wgrad"}) {
    const ConvProblem problem = *ParseProblem(
        StrCat(pass, " f32 nhwc n64 c128 k128 i28x28 o28x28 f3x3 p1x1"));
    for (const bool allowed : {true, false}) {
      const auto engines = Engines(problem, {.tensor_cores = allowed});
      ASSERT_FALSE(engines.empty());
      EXPECT_EQ(engines[0].notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
                allowed);
    }
  }
}

TEST_F(CudnnEnginesTest, TheRuleKeepsTensorCoresWhenNoCopyFits) {
  const ConvPlanner planner(GpuSolvers());
  // Of the smaller batch, dY's copy fits.
  for (const auto& [batch, solver] :
       {std::pair(32, "warpgroup"), {16, "strided_signal"}}) {
    const ConvProblem problem = *ParseProblem(
        StrCat("wgrad f16 nchw c1280 k1280 i3000 o1500 f3 s2 p1 n", batch));
    ASSERT_OK_AND_ASSIGN(const ChosenPlan chosen,
                         planner.ByRule({problem, {}, H100()}));
    EXPECT_EQ(chosen.choice.solver, solver);
  }
}

TEST_F(CudnnEnginesTest, ABatchPast2To31ElementsIsSplit) {
  const ConvPlanner planner(GpuSolvers());
  ASSERT_OK_AND_ASSIGN(
      const ChosenPlan chosen,
      planner.ByRule(
          {*ParseProblem(
               "wgrad bf16 nhwc n64 c128 k128 i513x513 o255x255 f5x5 s2x2"),
           {},
           H100()}));
  EXPECT_EQ(chosen.choice.solver, "batch_split");
}

// An engine that splits a sum, and has no room for float32 parts, adds them up
// in dW itself. One did so here, and gave 140 for 171.4.
TEST_F(CudnnEnginesTest, NoBFloat16FilterGradientAddsItsPartsUpInPlace) {
  constexpr int kSplitKnob = 0;
  const ConvRequest request = {
      *ParseProblem("wgrad bf16 nhwc n128 c32 k16 i112x112 o112x112"),
      {.workspace_limit = 1000},
      H100()};
  const auto graph =
      DescribeGraph(request.problem, DataType::kFloat32, nullptr);
  ASSERT_OK_AND_ASSIGN(const auto ranked,
                       RankEngines(*graph, CUDNN_HEUR_MODE_A, 64));
  int refused = 0;
  for (const RankedEngine& engine : ranked) {
    const auto parts = engine.setting.knobs.find(kSplitKnob);
    if (parts == engine.setting.knobs.end() || parts->second < 2 ||
        engine.workspace_bytes > request.policy.workspace_limit) {
      continue;
    }
    EXPECT_ERROR(ConvPlanner(GpuSolvers())
                     .Replay(request, {"cudnn", ToString(engine.setting)}),
                 "reduced precision");
    ++refused;
  }
  if (refused == 0) GTEST_SKIP() << "this cuDNN offers no such engine";
}

TEST_F(CudnnEnginesTest, OnlyAnOldCudnnsSplitEngineIsBarredPast2To30Outputs) {
  const auto replay = [](int depth, size_t version, const char* engine) {
    return ConvPlanner(GpuSolvers())
        .Replay(
            {*ParseProblem(StrCat("fprop bf16 nchw n1 c16 k16 i", depth,
                                  "x1282x722 o", depth, "x1280x720 f1x3x3")),
             {.workspace_limit = kNoLimit},
             H100(),
             version},
            {"cudnn", engine})
        .status();
  };
  const char* split = "e23/2=8/12=1/13=1/14=4/15=0/17=8/18=0/23=0";
  EXPECT_ERROR(replay(76, 91400, split), "past 2^30 outputs");
  EXPECT_OK(replay(72, 91400, split));
  EXPECT_OK(replay(76, 91900, split));
  EXPECT_OK(replay(76, 91400, "e22/2=2/13=0/14=3/18=1/23=0"));
}

// It gave 510 for 516.07 on this problem.
TEST_F(CudnnEnginesTest, OnlyASearchGetsTheInexactDepthwiseEngine) {
  for (const bool search : {false, true}) {
    ASSERT_OK_AND_ASSIGN(
        const auto candidates,
        CudnnEnginesSolver().Candidates(
            {*ParseProblem(
                 "wgrad f16 nhwc n58 c176 k176 g176 i73x78 o73x78 f5x5 p2x2"),
             {.search = search, .workspace_limit = kNoLimit},
             H100()}));
    bool tested = false;
    for (const Candidate& candidate : candidates) {
      EXPECT_FALSE(candidate.config.starts_with("e61/")) << candidate.config;
      tested = tested || candidate.config.starts_with("tested/e61/");
    }
    EXPECT_EQ(tested, search);
  }
}

TEST_F(CudnnEnginesTest, ASearchOfALongSignalGetsTheEnginesOfAColumn) {
  const ConvRequest request = {
      *ParseProblem("fprop f16 nhwc n21 c960 k1600 i2334 o1167 f5 s2 p2"),
      {.search = true, .workspace_limit = kNoLimit},
      H100()};
  const std::string best_for_column =
      ToString(RankEngines(*DescribeGraph(
                               *ParseProblem("fprop f16 nhwc n21 c960 k1600 "
                                             "i2334x1 o1167x1 f5x1 s2x1 p2x0"),
                               DataType::kFloat32, nullptr),
                           CUDNN_HEUR_MODE_A, 1)
                   ->front()
                   .setting);
  ASSERT_OK_AND_ASSIGN(const auto candidates,
                       CudnnEnginesSolver().Candidates(request));
  EXPECT_EQ(std::ranges::count(candidates, best_for_column, &Candidate::config),
            1);
  EXPECT_OK(
      ConvPlanner(GpuSolvers()).Replay(request, {"cudnn", best_for_column}));
}

TEST_F(CudnnEnginesTest, HoppersEnginesLeadWhereTheHeuristicOmitsThem) {
  for (const char* layer : {
           "fprop f32 nchw n1 c256 k256 i80x45 o80x45 f3x3 d3x3 p3x3",
           "fprop+bias f32 nhwc n2 c192 k128 i64x64 o64x64 f5x5 p2x2",
           "dgrad f32 nhwc n2 c192 k512 i38x38 o38x38 f3x3 d4x4 p4x4",
           "wgrad f16 nhwc n1 c128 k512 i64x36 o64x36 f3x3 d3x3 p3x3",
       }) {
    for (const bool search : {false, true}) {
      const ConvRequest request = {
          *ParseProblem(layer), {.search = search}, H100()};
      ASSERT_OK_AND_ASSIGN(const auto candidates,
                           CudnnEnginesSolver().Candidates(request));
      const auto first =
          std::ranges::find_if(candidates, [](const Candidate& candidate) {
            return ParseEngineSetting(candidate.config)->has_clusters();
          });
      ASSERT_NE(first, candidates.end()) << layer;
      EXPECT_TRUE(search || first == candidates.begin()) << layer;
      EXPECT_OK(
          ConvPlanner(GpuSolvers()).Replay(request, {"cudnn", first->config}))
          << layer;
    }
  }
}

TEST_F(CudnnEnginesTest, AStandInOffersNoEngineThatRefusesTheProblem) {
  const ConvRequest request = {
      *ParseProblem("fprop f16 nhwc n8 c128 k128 i40x40 o40x40 f7x7 p3x3"),
      {},
      H100()};
  ASSERT_OK_AND_ASSIGN(const auto candidates,
                       CudnnEnginesSolver().Candidates(request));
  for (const Candidate& candidate : candidates) {
    EXPECT_OK(
        ConvPlanner(GpuSolvers()).Replay(request, {"cudnn", candidate.config}));
  }
}

TEST_F(CudnnEnginesTest, Float16ComputeComesFirstWhenAsked) {
  const ConvProblem problem =
      *ParseProblem("fprop f16 nhwc n2 c256 k256 i6x6 o6x6 f3x3 p1x1");
  for (const bool asked : {true, false}) {
    ASSERT_OK_AND_ASSIGN(
        const auto candidates,
        CudnnEnginesSolver().Candidates({problem, {.float16_compute = asked}}));
    EXPECT_EQ(candidates[0].config.starts_with("f16/"), asked);
  }
}

}  // namespace
}  // namespace portafilter
