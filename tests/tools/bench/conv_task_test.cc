#include "tools/bench/conv_task.h"

#include "proto/net.pb.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

constexpr const char* kHeader =
    "name,family,op,dtype,order,n,c_in,c_out,size,kernel,stride,pad,dilation,"
    "group,bias\n";
constexpr const char* kRows =
    "stem,dense,Conv,f16,NHWC,8,3,64,32x20,7x5,2,3,1,1,0\n"
    "up,transposed,ConvTranspose,f32,NCHW,2,8,4,10,4,2,1,1,2,1\n";

// A line for each task, or the error.
std::string Describe(const std::string& csv, const std::string& only = "",
                     const std::string& op_args = "") {
  const auto tasks = TasksOfLayers(BuiltinRegistry(), csv, only, op_args);
  if (!tasks.ok()) return StrCat(tasks.status());
  std::string text;
  for (const ConvTask& task : *tasks) {
    text += StrCat(task.name, " ", task.pass, ": ", task.problem, "\n");
  }
  return text;
}

TEST(LayerListTest, GivesAForwardAndABackwardForEachRow) {
  EXPECT_EQ(
      Describe(StrCat(kHeader, kRows)),
      "stem fwd: fprop f16 nhwc n8 c3 k64 i32x20 o16x11 f7x5 s2x2 p3x3\n"
      "stem bwd: dgrad+wgrad f16 nhwc n8 c3 k64 i32x20 o16x11 f7x5 s2x2 "
      "p3x3\n"
      "up fwd: dgrad+bias f32 nchw n2 c4 k8 g2 i20 o10 f4 s2 p1\n"
      "up bwd: fprop+wgrad+sum_x f32 nchw n2 c4 k8 g2 i20 o10 f4 s2 p1\n");
  EXPECT_EQ(Describe(StrCat(kHeader, kRows), "transposed",
                     "no_gradient_to_input=1,activation=relu"),
            "up fwd: dgrad+bias+relu f32 nchw n2 c4 k8 g2 i20 o10 f4 s2 p1\n"
            "up bwd: wgrad+sum_x f32 nchw n2 c4 k8 g2 i20 o10 f4 s2 p1\n");
}

TEST(LayerListTest, TunesWithoutALimitUnlessToldOtherwise) {
  const auto policy = [](const std::string& op_args) {
    return TasksOfLayers(BuiltinRegistry(), StrCat(kHeader, kRows), "", op_args)
        ->back()
        .policy;
  };
  EXPECT_TRUE(policy("").search);
  EXPECT_EQ(policy("").workspace_limit, kNoLimit);
  EXPECT_FALSE(policy("deterministic=1").search);
  EXPECT_EQ(policy("ws_nbytes_limit=5").workspace_limit, 5U);
}

TEST(LayerListTest, ReadsWhatSpreadsheetsSave) {
  EXPECT_EQ(
      Describe("My layers\r\n\r\nBias;Name;op;dtype;order;n;c_in;c_out;size;"
               "kernel;stride;pad;dilation;group;note\r\n;;;\r\n# off\r\n"
               "1; \"up\" "
               ";convtranspose;F32;nchw;2.0;8;4;1.0E+01;4;2;1;1;2;\"a;b\""),
      Describe(StrCat(kHeader, kRows), "transposed"));
}

TEST(LayerListTest, TypesHaveShortAndFullNames) {
  EXPECT_EQ(Describe(StrCat(
                kHeader, "stem,,Conv,float16,NHWC,8,3,64,32x20,7x5,2,3,1,1,0")),
            Describe(StrCat(kHeader, kRows), "stem"));
  ASSERT_OK_AND_ASSIGN(
      const ConvTask task,
      TaskOfProblem(BuiltinRegistry(), "fprop bfloat16 nchw n1 c1 k1", ""));
  EXPECT_EQ(task.problem.type, DataType::kBFloat16);
}

TEST(LayerListTest, BadRowsAreNamed) {
  const auto read = [](const std::string& csv, const std::string& only = "") {
    return TasksOfLayers(BuiltinRegistry(), csv, only, "");
  };
  const auto row = [&](const std::string& rest) {
    return read(StrCat(kHeader, "a,b,", rest));
  };
  EXPECT_ERROR(read("name,op\n"), "columns dtype, order");
  EXPECT_ERROR(read(kHeader), "no layer");
  EXPECT_ERROR(read(StrCat(kHeader, kRows), "vgg"), "holds 'vgg'");
  EXPECT_ERROR(row("Conv,f16,NHWC,8.5,3,4,9,3,1,1,1,1,0"),
               "line 2: 'n' is '8.5'");
  EXPECT_ERROR(row("Conv,f16,NHWC,1.000,3,4,9,3,1,1,1,1,0"), "'n' is '1.000'");
  EXPECT_ERROR(row("Conv,f16,NHWC,1.25e1,3,4,9,3,1,1,1,1,0"),
               "'n' is '1.25e1'");
  EXPECT_ERROR(row("Pool,f16,NHWC,8,3,4,9,3,1,1,1,1,0"), "'op' is 'Pool'");
  EXPECT_ERROR(row("Conv,f16,NHWC,8,3,4,9x9,3,1,1,1,1,0"), "same axes");
  EXPECT_ERROR(row("Conv,f16,NHWC,8,3,4,9,3,1,1,1,2,0"), "'group' must divide");
  EXPECT_ERROR(row("Conv,f16,NHWC,8,3,4,9,3,0,1,1,1,0"), "stride");
  EXPECT_ERROR(row("Conv,f16,NHWC,0,3,4,9,3,1,1,1,1,0"), "empty");
  EXPECT_ERROR(row("Conv,f16,NHWC,8,3,4,9,3,1,1,1,1"), "'bias' is ''");
}

TEST(NetTasksTest, FollowsShapesThroughOtherOperators) {
  const NetDef net = ParseNet(Op("MaxPool", "X", "P", "kernel=2 stride=2") +
                              Op("Conv2D", "P,W", "Y", "kernel=3"));
  ASSERT_OK_AND_ASSIGN(const auto tasks,
                       TasksOfNet(BuiltinRegistry(), net,
                                  {{"X", {.shape = {1, 2, 10, 10}}},
                                   {"W", {.shape = {4, 2, 3, 3}}}}));
  ASSERT_EQ(tasks.size(), 1U);
  EXPECT_EQ(ToString(tasks[0].problem),
            "fprop f32 nchw n1 c2 k4 i5x5 o3x3 f3x3");
  EXPECT_EQ(tasks[0].policy, ConvPolicy());
}

}  // namespace
}  // namespace portafilter
