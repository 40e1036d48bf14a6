#include "operators/conv/solvers/rewrites/split_passes.h"

#include <vector>

#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr size_t kMebibyte = 1 << 20;

// Its plans only note where their workspaces start.
class SplitPassesTest : public testing::Test, private InnerPlanner {
 protected:
  ConvPlan Split(const ConvPlan& data, const ConvPlan& filter, size_t limit) {
    data_ = data;
    filter_ = filter;
    const ConvRequest request = {*ParseProblem("dgrad+wgrad f32 nchw n1 c1 k1"),
                                 {.workspace_limit = limit}};
    return *SplitPassesSolver().Build(request, "", *this);
  }

  std::vector<std::byte*> starts_;

 private:
  StatusOr<ConvPlan> Plan(const ConvProblem& problem,
                          size_t /*reserved*/) override {
    ConvPlan plan = problem.wgrad ? filter_ : data_;
    plan.run = [this](const ConvBuffers&, const ConvLaunch& launch) {
      starts_.push_back(launch.workspace);
      return OkStatus();
    };
    return plan;
  }

  ConvPlan data_, filter_;
};

TEST_F(SplitPassesTest, PassesThatMayOverlapHaveWorkspacesOfTheirOwn) {
  const ConvPlan plan = Split({300}, {1000}, 1512);
  ASSERT_EQ(plan.workspace_bytes, 1512U);
  std::vector<std::byte> workspace(plan.workspace_bytes);
  ASSERT_OK(plan.run({}, {.workspace = workspace.data()}));
  EXPECT_EQ(starts_, (std::vector{workspace.data(), &workspace[512]}));
}

TEST_F(SplitPassesTest, PassesShareAWorkspaceAndTakeTurnsAtTheLimit) {
  const ConvPlan plan = Split({300}, {1000}, 1511);
  ASSERT_EQ(plan.workspace_bytes, 1000U);
  std::vector<std::byte> workspace(plan.workspace_bytes);
  ASSERT_OK(plan.run({}, {.workspace = workspace.data(), .is_captured = true}));
  EXPECT_EQ(starts_, std::vector(2, workspace.data()));
}

TEST_F(SplitPassesTest, OverlapCostsAtMostSixteenMebibytes) {
  const ConvPlan large = {100 * kMebibyte};
  EXPECT_EQ(Split({16 * kMebibyte}, large, kNoLimit).workspace_bytes,
            116 * kMebibyte);
  EXPECT_EQ(Split({17 * kMebibyte}, large, kNoLimit).workspace_bytes,
            100 * kMebibyte);
}

TEST_F(SplitPassesTest, ALibraryHasTheGpuToItself) {
  const ConvPlan library = LibraryPlan(1000, {});
  EXPECT_EQ(Split(library, {300}, kNoLimit).workspace_bytes, 1000U);
  EXPECT_EQ(Split({300}, library, kNoLimit).workspace_bytes, 1000U);
}

}  // namespace
}  // namespace portafilter
