// Running nets, forwards and backwards.
#include "core/net.h"

#include <stdexcept>

#include "core/gradient.h"
#include "graph/backward.h"
#include "tests/core/toy_operators.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

class NetTest : public testing::Test {
 protected:
  NetTest() {
    AddToyOperators(registry_);
    net_.Feed("X", {2}, {1, -3});
  }

  StatusOr<Net> Create(const std::string& text, NetOptions options = {}) {
    return Net::Create(registry_, ParseNet(text), net_.workspace(), options);
  }

  Registry registry_;
  TestNet net_{Device::Cpu(), registry_};
};

TEST_F(NetTest, RunsInOrderWhateverItsType) {
  for (const char* type : {"", "simple", "dag", "async_scheduling"}) {
    ASSERT_OK(net_.Run(StrCat("type: '", type, "' ", Op("Scale", "X", "Y"),
                              Op("Square", "Y", "Y"), Op("Sum", "Y,X", "Y"))));
    EXPECT_EQ(net_.Fetch("Y"), Values({5, 33}));
  }
}

TEST_F(NetTest, FollowsInputsThatAreFedLaterOrChange) {
  ASSERT_OK_AND_ASSIGN(Net net, Create(Op("Scale", "late", "Y")));
  EXPECT_ERROR(net.Run(), "(writing 'Y'): input blob 'late' was neither fed");
  net_.Feed("late", {1}, {4});
  ASSERT_OK(net.Run());
  EXPECT_EQ(net_.Fetch("Y"), Values({8}));
  net_.Feed("late", {1, 3}, {1, 2, 3}, DataType::kFloat64);
  ASSERT_OK(net.Run());
  EXPECT_EQ(net_.ShapeOf("Y"), Shape({1, 3}));
  EXPECT_EQ(net_.Fetch("Y"), Values({2, 4, 6}));
}

TEST_F(NetTest, PreparesOnlyWhenSpecsChange) {
  struct Counter final : Operator {
    explicit Counter(int* count) : count(count) {}
    Status Prepare(const TensorSpecs&, const TensorSpecs&) override {
      ++*count;
      return OkStatus();
    }
    Status Run(const Context&, Inputs, Outputs) override { return OkStatus(); }
    int* count;
  };
  int count = 0;
  ASSERT_OK(registry_.AddSchema(ToySchema("Count")));
  ASSERT_OK(registry_.AddOperator("Count", DeviceType::kCpu, [&](auto&) {
    return std::make_unique<Counter>(&count);
  }));
  ASSERT_OK_AND_ASSIGN(Net net, Create(Op("Count", "X", "Y")));
  for (const auto& [size, expected] : {std::pair(2, 1), {2, 1}, {3, 2}}) {
    net_.Feed("X", {size}, Values(size));
    ASSERT_OK(net.Run());
    EXPECT_EQ(count, expected);
  }
}

TEST_F(NetTest, NamesAllUnknownTypesAtOnce) {
  EXPECT_ERROR(
      Create(Op("Foo", "X", "Y") + Op("Foo", "Y", "Y") + Op("Bar", "Y", "Z")),
      "unknown operator type 'Foo'; unknown operator type 'Bar'");
}

TEST_F(NetTest, ChecksExternalBlobs) {
  const std::string op = Op("Scale", "X", "Y");
  EXPECT_ERROR(Create(op + "external_input: 'W'"),
               "'X' is neither an external");
  EXPECT_ERROR(Create(op + "external_output: 'Z'"), "no operator writes");
  EXPECT_OK(net_.Run(op + "external_input: ['X', 'U'] external_output: 'X'"));
  EXPECT_ERROR(net_.Run(op + "external_input: ['X', 'U'] external_output: 'U'"),
               "'U' was neither fed nor written");
}

TEST_F(NetTest, MergesDeviceOptionsUnlessADeviceIsGiven) {
  const auto text = [](const std::string& net, const std::string& op) {
    return StrCat("device_option { ", net, " } op { type: 'Scale' input: 'X' ",
                  "output: 'Y' device_option { ", op, " } }");
  };
  EXPECT_OK(Create(text("device_type: 1", "device_type: 0")));
  EXPECT_ERROR(Create(text("device_type: 6", "device_id: 0")), "type is 6");
  EXPECT_EQ(Create(text("device_type: 1", "device_id: 999")).status().code(),
            StatusCode::kUnavailable);
  EXPECT_OK(Create(text("device_type: 1", "device_type: 6"), {Device::Cpu()}));
}

TEST_F(NetTest, StopsAtAnErrorAndRecovers) {
  net_.Feed("W", {3}, {1, 2, 3});
  ASSERT_OK_AND_ASSIGN(Net net,
                       Create(Op("Sum", "X,W", "Y") + Op("Scale", "X", "Z")));
  EXPECT_ERROR(net.Run(), "inputs: 'X' float32 [2], 'W' float32 [3]");
  EXPECT_FALSE(net_.workspace().Has("Z"));
  net_.Feed("W", {2}, {1, 2});
  ASSERT_OK(net.Run());
  EXPECT_EQ(net_.Fetch("Y"), Values({2, -1}));
}

TEST_F(NetTest, ReturnsWhatAnOperatorThrows) {
  AddToy(registry_, ToySchema("Throw"),
         [](auto&, auto&) -> double { throw std::runtime_error("oops"); });
  EXPECT_ERROR(net_.Run(Op("Throw", "X", "Y")), "unexpected exception: oops");
}

TEST_F(NetTest, AccumulatesFromZeroOrFromTheOldValue) {
  const std::string tally = Op("Tally", "X", "Y", "accumulate=1");
  ASSERT_OK(net_.Run(tally + tally));
  EXPECT_EQ(net_.Fetch("Y"), Values({2, -6}));
  net_.Feed("Y", {1, 2}, {7, 8});
  EXPECT_ERROR(net_.Run(tally), "cannot accumulate into blob 'Y'");
  EXPECT_EQ(net_.Fetch("Y"), Values({7, 8}));
}

TEST_F(NetTest, KeepsAnInputThatAResultDoesNotFit) {
  Schema grow = ToySchema("Grow");
  grow.infer = [](auto&, auto&) { return TensorSpecs{{.shape = {9}}}; };
  AddToy(registry_, grow, nullptr);
  EXPECT_ERROR(net_.Run(Op("Grow", "X", "X")), "cannot overwrite blob 'X'");
  EXPECT_EQ(net_.Fetch("X"), Values({1, -3}));
}

TEST_F(NetTest, GradientOperatorsInheritTheDefinition) {
  const NetDef forward = ParseNet(
      "op { type: 'Square' input: 'X' output: 'Y' engine: 'E' "
      "arg { name: 'a' i: 1 } device_option { device_id: 3 } }");
  NetDef backward;
  ASSERT_OK_AND_ASSIGN(const auto gradients,
                       AppendGradient(registry_, forward.op(0), backward));
  EXPECT_EQ(StrJoin(gradients, " "), "X_grad");
  EXPECT_EQ(backward.SerializeAsString(),
            ParseNet("op { type: 'SquareGradient' input: ['X', 'Y_grad'] "
                     "output: 'X_grad' engine: 'E' arg { name: 'a' i: 1 } "
                     "device_option { device_id: 3 } is_gradient_op: true }")
                .SerializeAsString());
}

TEST_F(NetTest, AFailedGradientMakerAppendsNothing) {
  Schema schema = ToySchema("Fickle");
  schema.gradient = [](GradientBuilder& g) {
    g.Emit("Scale", {g.output_gradient(0)}, {g.InputGradient(0)});
    return InvalidArgument("not today");
  };
  ASSERT_OK(registry_.AddSchema(schema));
  const NetDef forward =
      ParseNet(Op("Fickle", "X", "Y") + Op("Floor", "X", "Y"));
  NetDef backward;
  EXPECT_ERROR(AppendGradient(registry_, forward.op(0), backward), "not today");
  EXPECT_ERROR(AppendGradient(registry_, forward.op(1), backward),
               "no gradient");
  EXPECT_ERROR(AppendGradient(registry_, forward.op(0), {""}, {"dX"}, backward),
               "not empty");
  EXPECT_EQ(backward.op_size(), 0);
}

class BackwardTest : public NetTest {
 protected:
  // The gradient of the sum of all outputs, at X = (1, -3).
  Values Gradient(const std::string& text) {
    const auto built = BuildBackward(registry_, ParseNet(text), {"X"});
    EXPECT_OK(built);
    if (!built.ok() || !built->gradients.contains("X")) return {};
    EXPECT_OK(net_.Run(built->forward.DebugString()));
    for (const std::string& blob : built->output_gradients) {
      net_.Feed(blob, {2}, {1, 1});
    }
    EXPECT_OK(net_.Run(built->backward.DebugString()));
    return net_.Fetch(built->gradients.at("X"));
  }
};

TEST_F(BackwardTest, ChainsOperators) {
  EXPECT_EQ(Gradient(Op("Scale", "X", "A") + Op("Square", "A", "Y") +
                     "external_output: 'Y'"),
            Values({8, -24}));
  EXPECT_EQ(net_.Fetch("X_grad"), Values({8, -24}));
}

TEST_F(BackwardTest, SumsOverEveryReaderAndOutput) {
  // A = x^2 and Y = x^2 + 2x.
  EXPECT_EQ(Gradient(Op("Square", "X", "A") + Op("Sum", "A,X,X", "Y") +
                     "external_output: ['Y', 'A']"),
            Values({6, -10}));
}

TEST_F(BackwardTest, KeepsValuesThatTheNetOverwrites) {
  // x^4 + 2x, with the input itself overwritten twice.
  EXPECT_EQ(Gradient(Op("Scale", "X", "A") + Op("Square", "X", "X") +
                     Op("Square", "X", "X") + Op("Sum", "X,A", "X") +
                     "external_output: 'X'"),
            Values({6, -106}));
  EXPECT_EQ(net_.Fetch("X"), Values({1, -3}));
}

TEST_F(BackwardTest, IgnoresAValueThatIsOverwrittenUnread) {
  EXPECT_EQ(Gradient(Op("Floor", "X", "Y") + Op("Scale", "X", "Y") +
                     "external_output: 'Y'"),
            Values({2, 2}));
}

TEST_F(BackwardTest, AvoidsNamesThatTheNetUses) {
  EXPECT_EQ(Gradient(Op("Square", "X", "Y_grad") + Op("Square", "Y_grad", "Y") +
                     Op("Scale", "Y", "X_grad") + "external_output: 'X_grad'"),
            Values({8, -216}));
  EXPECT_EQ(net_.Fetch("X_grad"), Values({2, 162}));
}

TEST_F(BackwardTest, NeedsGradientsOnlyBetweenWantedBlobsAndOutputs) {
  net_.Feed("C", {2}, {0, 0});
  const std::string text =
      Op("Floor", "C", "A") + Op("Sum", "A,X", "Y") + "external_output: 'Y'";
  EXPECT_EQ(Gradient(text), Values({1, 1}));
  EXPECT_ERROR(BuildBackward(registry_, ParseNet(text), {"C"}),
               "Floor (writing 'A'): it has no gradient");
  EXPECT_EQ(Gradient(Op("Scale", "C", "Y") + "external_output: 'Y'"), Values());
}

TEST_F(BackwardTest, RefusesWhatRenamingWouldChange) {
  const auto build = [&](const std::string& op) {
    return BuildBackward(registry_, ParseNet(op + "external_output: 'Y'"), {});
  };
  EXPECT_ERROR(build(Op("Tally", "X", "Y", "accumulate=1")), "accumulates");
  EXPECT_ERROR(build(Op("Sum", "X,Y", "Y")), "cannot be computed in place");
}

}  // namespace
}  // namespace portafilter
