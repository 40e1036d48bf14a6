#include <cmath>
#include <map>

#include "core/gradient.h"
#include "proto/net.pb.h"
#include "tests/core/toy_operators.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"
#include "tools/gradcheck/checker.h"

namespace portafilter {
namespace {

class GradcheckTest : public testing::Test {
 protected:
  GradcheckTest() {
    AddToyOperators(registry_);
    net_.Feed("X", {5}, {1, -3, 0, 0.5, 2});
    net_.Feed("W", {5}, {2, 1, 0, -1, 4});
  }

  // A sine whose gradient is off by `factor`.
  void AddSine(const std::string& type, double factor) {
    AddToyWithGradient(
        registry_, type, [](double x) { return std::sin(x); },
        [=](double x) { return factor * std::cos(x); });
  }

  // An identity that takes float32 alone.
  void AddFloat32Only() {
    Schema schema = **registry_.FindSchema("Sum");
    schema.type = "Narrow";
    schema.infer = [](auto&, auto& specs) -> StatusOr<TensorSpecs> {
      if (specs[0].type == DataType::kFloat32) return specs;
      return InvalidArgument("float32 only");
    };
    AddToy(registry_, schema, [](auto&, auto& x) { return x[0]; });
  }

  Status Check(const std::string& ops) {
    lines_.clear();
    return CheckGradients(
        registry_, ParseNet(ops + "external_output: 'Y'"), net_.workspace(),
        {.report = [&](auto& check) { lines_[check.blob] = StrCat(check); }});
  }

  testing::AssertionResult Says(const std::string& blob,
                                const std::string& words) {
    return IsError(InvalidArgument(lines_[blob]), words);
  }

  Registry registry_;
  TestNet net_{Device::Cpu(), registry_};
  std::map<std::string, std::string> lines_;
};

TEST_F(GradcheckTest, PassesRightGradientsAndLeavesTheInputsAlone) {
  AddSine("Sine", 1);
  EXPECT_OK(Check(Op("Sine", "X", "X") + Op("Sum", "X,W,X", "Y") +
                  Op("Square", "Y", "Y")));
  EXPECT_TRUE(Says("X", "X: ok"));
  EXPECT_TRUE(Says("W", "in float64), 5 of 5 elements"));
  EXPECT_EQ(net_.Fetch("X"), Values({1, -3, 0, 0.5, 2}));
}

TEST_F(GradcheckTest, BlamesOnlyTheBlobWithTheWrongGradient) {
  int count = 0;
  for (const double factor : {1.00001, 2.0, -1.0, 0.0, std::nan("")}) {
    const std::string type = StrCat("Sine", count++);
    AddSine(type, factor);
    EXPECT_ERROR(Check(Op(type, "W", "A") + Op("Sum", "A,X", "Y")),
                 "the gradient check failed for 'W'")
        << factor;
    EXPECT_TRUE(Says("W", "W: FAILED, error"));
    EXPECT_TRUE(Says("X", "X: ok"));
  }
}

TEST_F(GradcheckTest, FindsOneWrongElementAmongMany) {
  AddToyWithGradient(
      registry_, "Flawed", [](double x) { return x; },
      [](double x) { return x > 1.5 ? 0 : 1; });
  Values values = Random(1).Uniform(3000, DataType::kFloat32);
  values[1234] = 2;
  net_.Feed("X", {3000}, values);
  EXPECT_ERROR(Check(Op("Flawed", "X", "Y")), "failed for 'X'");
  EXPECT_TRUE(Says("X", "along a random direction"));
}

TEST_F(GradcheckTest, IsNotFooledOnOrNearKinks) {
  net_.Feed("X", {6}, {0, 1e-6, -1e-6, 3e-8, -1e-12, 1}, DataType::kFloat64);
  EXPECT_OK(Check(Op("Ramp", "X", "Y")));
  net_.Feed("X", {5}, Values(5, 0));
  EXPECT_OK(Check(Op("Ramp", "X", "Y")));
}

TEST_F(GradcheckTest, DoesNotTakeAWrongGradientForAKink) {
  AddToyWithGradient(
      registry_, "Leaky", [](double x) { return std::max(x, 0.0); },
      [](double x) { return x > 0 ? 1 : 0.001; });
  EXPECT_ERROR(Check(Op("Leaky", "X", "Y")), "failed for 'X'");
}

TEST_F(GradcheckTest, SettlesForFloat32WhereItMust) {
  AddFloat32Only();
  AddSine("Right", 1);
  AddSine("Wrong", 1.2);
  EXPECT_OK(Check(Op("Narrow", "X", "A") + Op("Right", "A", "Y")));
  EXPECT_TRUE(Says("X", "in float32"));
  EXPECT_ERROR(Check(Op("Narrow", "X", "A") + Op("Wrong", "A", "Y")),
               "failed for 'X'");
}

TEST_F(GradcheckTest, NeverPassesWithoutChecking) {
  Schema stop = ToySchema("Stop");
  stop.gradient = [](GradientBuilder&) { return OkStatus(); };
  AddToy(registry_, stop, [](auto&, auto& x) { return x[0]; });
  EXPECT_ERROR(Check(Op("Stop", "X", "Y")), "no blob has a gradient");
  EXPECT_TRUE(Says("X", "skipped, no gradient reaches it"));
  EXPECT_ERROR(Check(Op("Floor", "X", "Y")), "it has no gradient");
  net_.Feed("X", {1}, {INFINITY});
  EXPECT_ERROR(Check(Op("Scale", "X", "Y")), "output 'Y' holds inf");
}

}  // namespace
}  // namespace portafilter
