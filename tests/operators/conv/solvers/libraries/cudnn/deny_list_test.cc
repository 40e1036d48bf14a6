#include "operators/conv/solvers/libraries/cudnn/deny_list.h"

#include "gtest/gtest.h"
#include "tests/support/scoped_variable.h"

namespace portafilter {
namespace {

bool IsDenied(std::string_view problem, int64_t engine, int compute_capability,
              size_t cudnn_version) {
  const ConvRequest request = {*ParseProblem(problem),
                               {},
                               {.compute_capability = compute_capability},
                               cudnn_version};
  return FindDenial(request, engine, /*uses_tensor_cores=*/true) != nullptr;
}

constexpr std::string_view kForward = "fprop f16 nchw n2 c8 k8 i9 o7 f3";
constexpr std::string_view kBackward = "dgrad f16 nchw n2 c8 k8 i9 o7 f3";
constexpr std::string_view kStridedAndDilated =
    "dgrad f16 nchw n63 c25 k128 i16 o22 f9 s4 d9 p72";

TEST(DenyListTest, AnEntryHoldsForItsVersionsAndArchitecture) {
  EXPECT_TRUE(IsDenied(kForward, 5, 86, 92300));
  EXPECT_FALSE(IsDenied(kForward, 5, 86, 92200));
  EXPECT_FALSE(IsDenied(kForward, 5, 86, 92400));
  EXPECT_FALSE(IsDenied(kForward, 5, 90, 92300));

  EXPECT_TRUE(IsDenied(kForward, 58, 120, 93000));
  EXPECT_TRUE(IsDenied(kBackward, 63, 120, 92300));
  EXPECT_FALSE(IsDenied(kBackward, 63, 120, 92200));
  EXPECT_FALSE(IsDenied(kBackward, 63, 100, 92300));
}

TEST(DenyListTest, AnEntryHoldsForItsPassAndKindOfLayer) {
  for (const int architecture : {80, 90, 120}) {
    EXPECT_TRUE(IsDenied(kBackward, 23, architecture, 91900));
    EXPECT_FALSE(IsDenied(kForward, 23, architecture, 91900));
  }
  EXPECT_TRUE(IsDenied(kStridedAndDilated, 73, 90, 91900));
  EXPECT_FALSE(IsDenied(kBackward, 73, 90, 91900));
}

TEST(DenyListTest, FusedEnginesNeedWholeVectorsOfFilters) {
  for (const int engine : {26, 29}) {
    EXPECT_TRUE(
        IsDenied("fprop+bias f32 nhwc n2 c8 k21 i9 o7 f3", engine, 90, 91900));
    EXPECT_FALSE(
        IsDenied("fprop+bias f32 nhwc n2 c8 k20 i9 o7 f3", engine, 90, 91900));
    EXPECT_FALSE(
        IsDenied("fprop f32 nhwc n2 c8 k21 i9 o7 f3", engine, 90, 91900));
  }
}

TEST(DenyListTest, DataGradientsAreDoubtedOnlyPastAPadOf16) {
  for (const int engine : {73, 76}) {
    EXPECT_TRUE(IsDenied("dgrad f32 nhwc n2 c8 k8 i9 o25 f4 d6 p17", engine, 90,
                         91900));
    EXPECT_FALSE(IsDenied("dgrad f32 nhwc n2 c8 k8 i9 o23 f4 d6 p16", engine,
                          90, 91900));
  }
}

TEST(DenyListTest, TheSwitchKeepsWhatNoCheckCanUndo) {
  const ScopedVariable off("PORTAFILTER_DENY_LIST", "off");
  EXPECT_FALSE(IsDenied(kStridedAndDilated, 73, 90, 91900));
  EXPECT_TRUE(IsDenied(kForward, 58, 120, 92300));
}

}  // namespace
}  // namespace portafilter
