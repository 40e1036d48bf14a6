#include "operators/conv/verify/sampled_reference.h"

#include "operators/conv/solvers/kernels/direct.h"
#include "operators/conv/verify/problem_tensors.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class SampledReferenceTest : public SolverTest {};

class NoInnerPlans final : public InnerPlanner {
  StatusOr<ConvPlan> Plan(const ConvProblem& /*problem*/,
                          size_t /*reserved*/) override {
    return Unsupported("there are none");
  }
};

// Computes `computed`, and checks the results as those of `problem`.
Status Check(const ConvProblem& problem, const ConvProblem& computed) {
  const Context context = {rig::MemoryDevice()};
  PF_ASSIGN_OR_RETURN(const ProblemTensors tensors,
                      ProblemTensors::Create(context, problem, 1));
  EXPECT_EQ(tensors.buffers().alignment(), problem.alignment);
  PF_ASSIGN_OR_RETURN(
      const SampledReference reference,
      SampledReference::Create(context, problem, tensors.buffers()));
  NoInnerPlans inner;
  PF_ASSIGN_OR_RETURN(const ConvPlan plan,
                      DirectSolver().Build({computed}, "", inner));
  PF_RETURN_IF_ERROR(plan.run(tensors.buffers(), {}));
  PF_RETURN_IF_ERROR(tensors.CheckGuards());
  return reference.Check({.tensor_cores = false}).status();
}

TEST_F(SampledReferenceTest, AcceptsRightResults) {
  for (int seed = 0; seed < (rig::IsEmulated() ? 16 : 200); ++seed) {
    Random random(seed);
    const ConvProblem problem = RandomProblem(random);
    EXPECT_OK(Check(problem, problem)) << problem;
  }
}

TEST_F(SampledReferenceTest, RefusesTheResultsOfAnotherProblem) {
  const auto check = [](const char* passes, const char* computed,
                        const char* change = "") {
    const char* sizes = " bf16 nhwc n2 c4 k4 i9x9 o9x9 f3x3 p1x1 ";
    return Check(*ParseProblem(StrCat(passes, sizes)),
                 *ParseProblem(StrCat(computed, sizes, change)));
  };
  EXPECT_ERROR(check("fprop+bias", "fprop"), "of the output");
  EXPECT_ERROR(check("dgrad", "dgrad", "p1x0"), "of the output");
  EXPECT_ERROR(check("fprop", "fprop", "n1"), "NaN or infinity in the output");
  EXPECT_ERROR(check("wgrad", "wgrad", "*1.1"), "of dW");
  EXPECT_ERROR(check("sum_y+accumulate", "sum_y"), "of db");
}

}  // namespace
}  // namespace portafilter
