// A quick share of the sweep: our own solvers on the emulator, at small sizes.
// Every plan must also pass the check that it would get before its first use.
#include <cstdlib>
#include <string>

#include "operators/conv/selection/planner.h"
#include "operators/conv/solvers/kernels/bias_gradient.h"
#include "operators/conv/solvers/kernels/depthwise_nhwc/depthwise_nhwc.h"
#include "operators/conv/solvers/kernels/depthwise_planar/solvers.h"
#include "operators/conv/solvers/kernels/direct.h"
#include "operators/conv/solvers/kernels/few_channels/few_channels.h"
#include "operators/conv/solvers/kernels/few_rows/few_rows.h"
#include "operators/conv/solvers/kernels/halo/halo.h"
#include "operators/conv/solvers/kernels/halo_dw/halo_dw.h"
#include "operators/conv/solvers/kernels/halo_groups/halo_groups.h"
#include "operators/conv/solvers/kernels/narrow_groups/narrow_groups.h"
#include "operators/conv/solvers/kernels/patch_gradients/patch_gradients.h"
#include "operators/conv/solvers/kernels/patches/patches.h"
#include "operators/conv/solvers/kernels/strided_signal/strided_signal.h"
#include "operators/conv/solvers/kernels/thin_pointwise/thin_pointwise.h"
#include "operators/conv/solvers/kernels/warpgroup/warpgroup.h"
#include "operators/conv/solvers/rewrites/batch_split.h"
#include "operators/conv/solvers/rewrites/epilogue.h"
#include "operators/conv/solvers/rewrites/explicit_padding.h"
#include "operators/conv/solvers/rewrites/realign.h"
#include "operators/conv/solvers/rewrites/split_passes.h"
#include "operators/conv/solvers/rewrites/staging/via_nchw.h"
#include "operators/conv/solvers/rewrites/staging/via_nhwc.h"
#include "operators/conv/verify/exact_check.h"
#include "tests/operators/conv/sweep/integer_layer.h"
#include "tests/support/solver_rig.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr double kMostProducts = 3e6;

SolverList OwnSolvers() {
  return {
      &BiasGradientSolver(),  &DepthwiseLineSolver(),   &DepthwiseStripSolver(),
      &DepthwiseBandSolver(), &DepthwiseLongSolver(),   &DepthwiseNhwcSolver(),
      &ViaNchwSolver(),       &NarrowGroupsSolver(),    &FewChannelsSolver(),
      &ThinPointwiseSolver(), &FewRowsSolver(),         &HaloSolver(),
      &HaloDwSolver(),        &HaloGroupsSolver(),      &PatchGradientsSolver(),
      &StridedSignalSolver(), &WarpgroupSolver(),       &PatchesSolver(),
      &ViaNhwcSolver(),       &BatchSplitSolver(),      &SplitPassesSolver(),
      &EpilogueSolver(),      &ExplicitPaddingSolver(), &RealignSolver(),
      &DirectSolver()};
}

Status RunAndCompare(const SweepCase& test, const ConvRequest& request,
                     const ConvPlan& plan) {
  const Context context = {rig::MemoryDevice()};
  PF_ASSIGN_OR_RETURN(const IntegerLayer layer,
                      IntegerLayer::Create(context, test, rig::Allocate));
  PF_ASSIGN_OR_RETURN(
      const auto workspace,
      rig::Allocate(RoundUp(plan.workspace_bytes + 1, kWorkspaceAlignment)));
  PF_RETURN_IF_ERROR(
      plan.run(layer.buffers(),
               {.workspace = static_cast<std::byte*>(workspace.get())}));
  PF_RETURN_IF_ERROR(layer.Compare());
  PF_ASSIGN_OR_RETURN(ExactCheck check, ExactCheck::Create(context, request));
  return check.Verify(plan).WithContext("its check");
}

class EmulatedSweepTest : public testing::TestWithParam<const ConvSolver*> {};

TEST_P(EmulatedSweepTest, IsExact) {
  const ConvSolver& solver = *GetParam();
  const ConvPlanner planner(OwnSolvers());
  const char* asked = std::getenv("PORTAFILTER_SOLVER_PROBLEMS");
  const int64_t count = ParseInt(asked == nullptr ? "" : asked).value_or(12);
  int64_t taken = 0;
  for (int seed = 0; taken < count; ++seed) {
    ASSERT_LT(seed, 1000 * count) << "the solver takes too few of the layers";
    SweepCase test = DrawCase(seed, kMostProducts);
    // A solver sees one order, and the libraries are not here.
    for (auto& placement : test.placements)
      placement.order = test.problem.order;
    test.policy = {.workspace_limit = test.policy.workspace_limit,
                   .solver = std::string(solver.name())};
    ASSERT_OK_AND_ASSIGN(const ConvRequest request,
                         rig::MakeRequest(test.problem, test.policy));
    if (!solver.CheckApplicable(request).ok()) continue;
    const auto candidates = solver.Candidates(request);
    if (!candidates.ok()) continue;
    const auto chosen = planner.Build(
        solver, request, (*candidates)[seed % candidates->size()].config,
        [&](const ConvRequest& inner) { return planner.ByRule(inner); });
    if (!chosen.ok()) continue;
    ++taken;
    EXPECT_OK(RunAndCompare(test, request, chosen->plan))
        << "seed " << seed << ": " << test.problem << " | " << chosen->choice;
  }
}

INSTANTIATE_TEST_SUITE_P(, EmulatedSweepTest, testing::ValuesIn(OwnSolvers()),
                         [](const auto& info) {
                           return std::string(info.param->name());
                         });

}  // namespace
}  // namespace portafilter
