// Problems that are not plain: the rewrite that runs them, and their check.
#include "operators/conv/solvers/rewrites/general.h"

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "operators/conv/verify/exact_check.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

using enum ConvTensor;

class RigPlanner final : public InnerPlanner {
 public:
  StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                          size_t /*reserved*/) override {
    PF_ASSIGN_OR_RETURN(const ConvRequest request,
                        rig::MakeRequest(problem, RigPolicy()));
    return rig::PlanInner(request);
  }
};

StatusOr<ConvPlan> PlanOf(const ConvProblem& problem) {
  RigPlanner inner;
  return GeneralSolver().Build({problem}, "", inner);
}

// Checks `plan` as if it were for `problem`.
Status Verify(const ConvProblem& problem, const ConvPlan& plan) {
  PF_ASSIGN_OR_RETURN(const ConvRequest request,
                      rig::MakeRequest(problem, RigPolicy()));
  PF_ASSIGN_OR_RETURN(ExactCheck check,
                      ExactCheck::Create({rig::MemoryDevice()}, request));
  return check.Verify(plan);
}

// Runs it on those values, as they lie in memory, and returns them afterwards.
StatusOr<std::map<ConvTensor, Values>> RunOn(
    const std::string& text, std::map<ConvTensor, Values> memory) {
  PF_ASSIGN_OR_RETURN(const ConvProblem problem, ParseProblem(text));
  PF_ASSIGN_OR_RETURN(const ConvPlan plan, PlanOf(problem));
  std::map<ConvTensor, Tensor> tensors;
  ConvBuffers buffers;
  for (const auto& [tensor, values] : memory) {
    PF_ASSIGN_OR_RETURN(
        tensors[tensor],
        Tensor::FromValues(problem.ViewOf(tensor).type(), {std::ssize(values)},
                           values, rig::MemoryDevice()));
    buffers.Set(tensor, tensors[tensor].mutable_data());
  }
  PF_ASSIGN_OR_RETURN(
      const auto workspace,
      rig::Allocate(RoundUp(plan.workspace_bytes + 1, kWorkspaceAlignment)));
  PF_ASSIGN_OR_RETURN(const ConvRequest request,
                      rig::MakeRequest(problem, RigPolicy()));
  PF_RETURN_IF_ERROR(plan.run(
      buffers,
      {nullptr, request.cudnn, static_cast<std::byte*>(workspace.get())}));
  for (auto& [tensor, values] : memory) {
    PF_ASSIGN_OR_RETURN(values, tensors[tensor].ToValues());
  }
  return memory;
}

class GeneralTest : public SolverTest {};

// X becomes relu(2 x - 3) = 0, 1, 3, and its padding stays zero.
TEST_F(GeneralTest, StepsAndStatisticsByHand) {
  ASSERT_OK_AND_ASSIGN(
      auto after,
      RunOn("fprop+bias+statistics f16 nchw n1 c1 k2 i3 o3 f3 p1 "
            "before=scale+shift+relu after=scale+add+leaky_relu:0.5",
            {{kX, {1, 2, 3}},
             {OperandBefore(0), {2}},
             {OperandBefore(1), {-3}},
             {kW, {1, 1, 1, 0, -1, 0}},
             {kBias, {1, 0}},
             {OperandAfter(0), {2, 4}},
             {OperandAfter(1), {1, 1, 1, 2, 2, 2}},
             {kOut, Values(6)},
             {kStatistics, Values(4)}}));
  EXPECT_EQ(after[kOut], (Values{5, 11, 11, 2, -1, -5}));
  EXPECT_EQ(after[kStatistics], (Values{27, 267, -4, 30}));
}

// It reads channel 1 of two, and writes channel 0 of three.
TEST_F(GeneralTest, SlicesByHand) {
  ASSERT_OK_AND_ASSIGN(
      auto after,
      RunOn("fprop f32 nhwc n2 c1 k1 i2 o2 x=@4x1x0x0x2 out=@6x1x0x0x3",
            {{kX, {1, 9, 2, 9, 3, 9, 4}}, {kW, {5}}, {kOut, Values(10, 7)}}));
  EXPECT_EQ(after[kOut], (Values{5, 7, 7, 10, 7, 7, 15, 7, 7, 20}));
}

TEST_F(GeneralTest, AWiderGradientKeepsAllItsBits) {
  ASSERT_OK_AND_ASSIGN(auto after,
                       RunOn("wgrad+accumulate bf16 nchw n1 c1 k1 i2 o2 dw=f32",
                             {{kX, {255, 3}}, {kY, {255, 1}}, {kDw, {0.5}}}));
  EXPECT_EQ(after[kDw], Values{65028.5});
}

TEST_F(GeneralTest, EveryOpenProblemPassesItsCheck) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 150 : 1500); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomOpenProblem(random);
    ASSERT_OK_AND_ASSIGN(const ConvProblem parsed,
                         ParseProblem(ToString(problem)));
    ASSERT_EQ(parsed, problem);
    ASSERT_OK_AND_ASSIGN(const ConvPlan plan, PlanOf(problem));
    EXPECT_OK(Verify(problem, plan)) << problem;
  }
}

// The steps and the statistics then run in whole vectors.
TEST_F(GeneralTest, ChannelsLastFusionsPassTheirCheck) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 40 : 400); ++seed) {
    Random random(seed);
    const int64_t length = random.Between(1, rig::IsEmulated() ? 150 : 90000);
    const int64_t wide = 8 * random.Between(1, length > 5000 ? 4 : 40);
    const bool reads_wide = random.OneIn(2);
    ConvProblem problem = *ParseProblem(StrCat(
        random.Pick({"fprop ", "dgrad "}), random.Pick({"f16", "bf16", "f32"}),
        " nhwc n", seed % 4 + 1, " c", reads_wide ? wide : 8, " k",
        reads_wide ? 16 : wide, " i", length, " o", length));
    while (problem.is_plain()) RandomizeFusions(random, 8, problem);
    EXPECT_OK(Verify(problem, *PlanOf(problem))) << problem;
  }
}

TEST_F(GeneralTest, TheCheckSeesOneSamplesOperandUsedForAll) {
  const std::string layer = "fprop f16 nhwc n3 c8 k8 i6 o6 ";
  for (const char* side : {"before=", "after="}) {
    EXPECT_ERROR(Verify(*ParseProblem(layer + side + "sample_scale"),
                        *PlanOf(*ParseProblem(layer + side + "scale"))),
                 "of the output");
  }
}

TEST_F(GeneralTest, TheCheckSeesJoinedInputsThatAreSwapped) {
  const ConvProblem problem =
      *ParseProblem("fprop f16 nhwc n2 c24 k8 i6 o6 joined=8x8");
  ConvPlan plan = *PlanOf(problem);
  plan.run = [run = plan.run](ConvBuffers buffers, const ConvLaunch& launch) {
    void* const first = const_cast<void*>(buffers.at(JoinedInput(0)));
    buffers.Set(JoinedInput(0), const_cast<void*>(buffers.x));
    buffers.x = first;
    return run(buffers, launch);
  };
  EXPECT_ERROR(Verify(problem, plan), "of the output");
}

TEST_F(GeneralTest, TheCheckSeesAWrongSlopeOrCorrelation) {
  const auto with = [](const char* steps) {
    return *ParseProblem(StrCat(
        "dgrad+statistics+wgrad bf16 nhwc n2 c8 k8 i6x6 o6x6 after=", steps));
  };
  const ConvProblem problem = with("add+slope_relu+correlate");
  ConvPlan plan = *PlanOf(problem);
  ASSERT_OK(Verify(problem, plan));
  EXPECT_ERROR(
      Verify(problem, *PlanOf(with("add+slope_leaky_relu:0.1+correlate"))),
      "of the output");
  plan.run = [run = plan.run](ConvBuffers buffers, const ConvLaunch& launch) {
    buffers.Set(OperandAfter(2), const_cast<void*>(buffers.x));
    return run(buffers, launch);
  };
  EXPECT_ERROR(Verify(problem, plan), "of statistics");
}

TEST_F(GeneralTest, TheCheckSeesAnyStepThatIsLeftOutOrChanged) {
  for (const char* type : {"bf16", "f32"}) {
    const ConvProblem problem = *ParseProblem(
        StrCat("fprop+bias ", type, " nhwc n2 c8 k8 i6x6 o6x6 f3x3 p1x1 ",
               "before=scale+shift+silu after=scale+shift+add+leaky_relu:0.2"));
    ASSERT_OK(Verify(problem, *PlanOf(problem)));
    for (const auto steps : {&ConvProblem::before, &ConvProblem::after}) {
      for (int i = 0; i < kMostSteps; ++i) {
        if ((problem.*steps)[i].kind == ConvStep::kNone) break;
        for (const Activation other :
             {Activation::kIdentity, Activation::kHardSwish}) {
          ConvProblem changed = problem;
          (changed.*steps)[i] = {ConvStep::kActivate, other};
          EXPECT_ERROR(Verify(problem, *PlanOf(changed)), "of the output")
              << changed;
        }
      }
    }
  }
}

TEST_F(GeneralTest, TheCheckSeesWrongStatisticsAndAStrayWrite) {
  const std::string layer = " f32 nhwc n2 c4 k4 i5 o5 f3 p1 out=@40x1x0x0x8";
  const ConvProblem problem = *ParseProblem("fprop+statistics" + layer);
  const ConvPlan right = *PlanOf(problem);
  const auto clearing = [&](ConvTensor tensor, int index) {
    return ConvPlan{
        right.workspace_bytes,
        [=](const ConvBuffers& buffers, const ConvLaunch& launch) {
          PF_RETURN_IF_ERROR(right.run(buffers, launch));
          auto* const values =
              static_cast<float*>(const_cast<void*>(buffers.at(tensor)));
          return RuntimeOf(rig::MemoryDevice())
              .FillBytes(values + index, 0, sizeof(float), launch.stream);
        }};
  };
  EXPECT_OK(Verify(problem, right));
  EXPECT_ERROR(Verify(problem, clearing(kStatistics, 13)),
               "value 13 of statistics");
  EXPECT_ERROR(Verify(problem, clearing(kOut, 9)), "value 5 of the output");
  EXPECT_ERROR(Verify(problem, clearing(kOut, 5)), "between the elements");
}

TEST(OpenProblemTest, TextThatMakesNoSenseIsRefused) {
  const std::string layer = " f16 nhwc n2 c4 k4 i5 o5 ";
  EXPECT_ERROR(ParseProblem("fprop" + layer + "out=@20x1x0x0x3"),
               "out: its strides overlap");
  EXPECT_ERROR(ParseProblem("fprop" + layer + "dw=f32"), "no form for dw");
  EXPECT_ERROR(ParseProblem("fprop" + layer + "before=add"), "only come after");
  EXPECT_ERROR(ParseProblem("fprop" + layer + "after=softmax"), "bad field");
  EXPECT_ERROR(ParseProblem("fprop" + layer + "joined=2x2"), "no channel");
  EXPECT_ERROR(ParseProblem("fprop+leaky_relu" + layer), "unknown pass");
  EXPECT_ERROR(ParseProblem("wgrad" + layer + "after=relu"), "data pass alone");
}

}  // namespace
}  // namespace portafilter
