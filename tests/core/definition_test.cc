// Arguments, schemas, overrides and the registry: all that precedes a run.
#include <memory>

#include "core/argument_overrides.h"
#include "core/operator_instance.h"
#include "proto/net.pb.h"
#include "tests/core/toy_operators.h"
#include "tests/support/status_matchers.h"
#include "tests/support/test_net.h"

namespace portafilter {
namespace {

std::shared_ptr<const OperatorDef> Def(const std::string& text) {
  return std::make_shared<const OperatorDef>(ParseNet(text).op(0));
}

class DefinitionTest : public testing::Test {
 protected:
  DefinitionTest() {
    using enum ArgType;
    schema_.inputs.push_back({.name = "B", .optional = true});
    schema_.outputs.push_back({.name = "mask", .optional = true});
    schema_.args = {
        {.name = "group", .default_value = int64_t{1}},
        {.name = "scale", .type = kFloat, .default_value = int64_t{3}},
        {.name = "order", .type = kString, .default_value = "NCHW"},
        {.name = "pads", .type = kInts},
        {.name = "values", .type = kFloats},
        {.name = "algo", .type = kIntOrString},
        {.name = "search"},
        {.name = "steady", .overrides = {"search"}}};
    schema_.check = [](const Arguments& args) {
      return args.Int("group") > 0 ? OkStatus() : InvalidArgument("bad group");
    };
    EXPECT_OK(registry_.AddSchema(schema_));
    AddToyOperators(registry_);
  }

  StatusOr<Arguments> Check(const std::string& text) const {
    return CheckDefinition(schema_, Def(text));
  }

  StatusOr<Arguments> Parse(const std::string& args) const {
    return Check(Op("Layer", "X", "Y", args));
  }

  StatusOr<Arguments> Override(const std::string& args,
                               const std::string& overrides) const {
    NetDef net = ParseNet(Op("Layer", "X", "Y", args));
    PF_RETURN_IF_ERROR(OverrideArguments(registry_, overrides, net));
    return CheckDefinition(schema_, std::make_shared<OperatorDef>(net.op(0)));
  }

  Schema schema_ = ToySchema("Layer");
  Registry registry_;
};

TEST_F(DefinitionTest, AbsentArgumentsReadAsTheirDefaults) {
  ASSERT_OK_AND_ASSIGN(const Arguments args, Parse(""));
  EXPECT_FALSE(args.Has("group"));
  EXPECT_EQ(args.Int("group"), 1);
  EXPECT_EQ(args.Float("scale"), 3);
  EXPECT_EQ(args.String("order"), "NCHW");
  EXPECT_TRUE(args.Ints("pads").empty());
  EXPECT_FALSE(args.Bool("search"));
}

TEST_F(DefinitionTest, ReadsEachTypeOfArgument) {
  ASSERT_OK_AND_ASSIGN(const Arguments args,
                       Parse("group=5000000000 scale=0.5 order=NHWC pads=[1:2] "
                             "values=[1.5:2] algo=FFT"));
  EXPECT_EQ(args.Int("group"), 5000000000);
  EXPECT_EQ(args.Float("scale"), 0.5);
  EXPECT_EQ(args.String("order"), "NHWC");
  EXPECT_EQ(StrJoin(args.Ints("pads"), " "), "1 2");
  EXPECT_EQ(StrJoin(args.Floats("values"), " "), "1.5 2");
  EXPECT_FALSE(args.HasInt("algo"));
  EXPECT_EQ(args.String("algo"), "FFT");
}

TEST_F(DefinitionTest, RefusesAValueInTheWrongField) {
  EXPECT_ERROR(Parse("group=2.0"), "'group' must be an integer, but holds a f");
  EXPECT_ERROR(Parse("scale=2"), "'scale' must be a float");
  EXPECT_ERROR(Parse("order=1"), "'order' must be a string");
  EXPECT_ERROR(Parse("pads=[1.0]"), "'pads' must be a list of integers");
  EXPECT_ERROR(Parse("algo=0.5"), "'algo' must be an integer or a string");
}

TEST_F(DefinitionTest, ToleratesWhatCaffe2Tolerates) {
  ASSERT_OK_AND_ASSIGN(const Arguments args,
                       Parse("use_cudnn=1 group=2 group=2 pads=1"));
  EXPECT_FALSE(args.Has("use_cudnn"));
  EXPECT_EQ(args.Int("group"), 2);
  EXPECT_TRUE(args.Ints("pads").empty());
  EXPECT_ERROR(Parse("group=2 group=3"), "'group' is given twice");
}

TEST_F(DefinitionTest, WarnsOnceOfAMisspeltArgument) {
  testing::internal::CaptureStderr();
  EXPECT_OK(Parse("grop=2 use_cudnn=1"));
  EXPECT_OK(Parse("grop=2"));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_EQ(StrSplit(log, '\n').size(), 1) << log;
  EXPECT_TRUE(log.ends_with("'grop'; did you mean 'group'?\n")) << log;
}

TEST_F(DefinitionTest, AppliesTheSchemasOwnRules) {
  EXPECT_ERROR(Parse("group=0"), "bad group");
  schema_.args.push_back({.name = "is_test", .required = true});
  EXPECT_ERROR(Parse(""), "'is_test' (an integer) is required");
}

TEST_F(DefinitionTest, ChecksArityAndAliasing) {
  EXPECT_OK(Check(Op("Layer", "X,B", "X,mask")));
  EXPECT_ERROR(Check(Op("Layer", "", "Y")), "1 to 2 inputs (X, B), but got 0");
  EXPECT_ERROR(Check(Op("Layer", "X", "a,b,c")),
               "outputs (Y, mask), but got 3");
  EXPECT_ERROR(Check(Op("Layer", "X", "Y,Y")), "'Y' is given for two outputs");
  EXPECT_ERROR(Check(Op("Layer", "X,B", "B")), "cannot be computed in place");
  schema_.inputs.back().repeated = true;
  EXPECT_OK(Check(Op("Layer", "X,a,b,c", "Y")));
}

TEST_F(DefinitionTest, DistrustsShapeInference) {
  ASSERT_OK_AND_ASSIGN(const Arguments one, Check(Op("Layer", "X", "Y")));
  ASSERT_OK_AND_ASSIGN(const Arguments two, Check(Op("Layer", "X", "Y,mask")));
  const TensorSpecs specs = {{.shape = {2}}};
  EXPECT_EQ(*InferOutputs(schema_, one, specs), specs);
  EXPECT_ERROR(InferOutputs(schema_, one, {}), "expected 1 input tensors");
  EXPECT_ERROR(InferOutputs(schema_, two, specs), "gave 1 of 2 outputs");
  EXPECT_ERROR(InferOutputs(schema_, one, {{.shape = {-1}}}), "output Y: ");
}

TEST_F(DefinitionTest, OverridesReplaceArgumentsOfEachType) {
  ASSERT_OK_AND_ASSIGN(
      const Arguments args,
      Override("group=2 group=3",
               "group=4, scale=2,order=NHWC,pads=1:0,algo=3,search=true"));
  EXPECT_EQ(args.Int("group"), 4);
  EXPECT_EQ(args.Float("scale"), 2);
  EXPECT_EQ(args.String("order"), "NHWC");
  EXPECT_EQ(StrJoin(args.Ints("pads"), " "), "1 0");
  EXPECT_TRUE(args.HasInt("algo"));
  EXPECT_TRUE(args.Bool("search"));
}

TEST_F(DefinitionTest, OverridesReachOnlyOperatorsThatDeclareThem) {
  NetDef net = ParseNet(Op("Layer", "X", "Y") + Op("Times", "Y", "Z"));
  ASSERT_OK(OverrideArguments(registry_, "factor=3,accumulate=1", net));
  EXPECT_EQ(net.op(0).arg_size(), 0);
  ASSERT_EQ(net.op(1).arg_size(), 1);
  EXPECT_EQ(net.op(1).arg(0).name(), "factor");
}

TEST_F(DefinitionTest, RefusesBadOverrides) {
  EXPECT_ERROR(Override("", "grup=2"), "did you mean 'group'?");
  EXPECT_ERROR(Override("", "group=two"), "must be an integer, not 'two'");
  EXPECT_ERROR(Override("", "pads=1,1"), "a list is written 1:2:3");
  EXPECT_ERROR(Override("", "factor=x"), "'factor' must be");
}

TEST_F(DefinitionTest, AnOverrideSettlesOnlyTheConflictsItBrings) {
  EXPECT_FALSE(Override("search=1", "steady=1")->Bool("search"));
  EXPECT_FALSE(Override("steady=1", "search=1")->Bool("search"));
  EXPECT_TRUE(Override("search=1", "steady=0")->Bool("search"));
  EXPECT_TRUE(Override("steady=1 search=1", "group=2")->Bool("search"));
}

class RegistryTest : public testing::Test {
 protected:
  RegistryTest() { AddToyOperators(registry_); }

  void AddEngine(const std::string& engine, const Status& refusal = OkStatus(),
                 DeviceType device = DeviceType::kCpu) {
    OperatorFactory factory = ToyFactory([](auto&, auto& x) { return x[0]; });
    if (!refusal.ok()) factory = [=](const Arguments&) { return refusal; };
    ASSERT_OK(registry_.AddOperator("Scale", device, factory, engine));
  }

  // The engine that is chosen, or the error.
  std::string Choose(const std::string& engines,
                     DeviceType device = DeviceType::kCpu) const {
    const auto args = CheckDefinition(
        **registry_.FindSchema("Times"),
        Def("op { type: 'Times' input: 'X' output: 'Y' engine: '" + engines +
            "' }"));
    const auto made = registry_.Create(*args, device);
    return made.ok() ? made->engine : std::string(made.status().message());
  }

  Registry registry_;
};

TEST_F(RegistryTest, FindsSchemasByTypeOrAlias) {
  EXPECT_EQ(*registry_.FindSchema("Times"), *registry_.FindSchema("Scale"));
  EXPECT_ERROR(registry_.FindSchema("scale"), "did you mean 'Scale'?");
  std::vector<std::string> types;
  for (const Schema* schema : registry_.Schemas())
    types.push_back(schema->type);
  EXPECT_EQ(StrJoin(types, " "),
            "Floor Ramp RampGradient Scale Square SquareGradient Sum Tally");
}

TEST_F(RegistryTest, RefusesDuplicatesAndHalfMadeEntries) {
  Schema clash = ToySchema("New");
  clash.aliases = {"Times"};
  EXPECT_ERROR(registry_.AddSchema(clash), "'Times' is already registered");
  EXPECT_FALSE(registry_.FindSchema("New").ok());
  EXPECT_ERROR(registry_.AddSchema({.type = "Bare"}), "shape inference");
  const OperatorFactory factory = ToyFactory(nullptr);
  EXPECT_ERROR(registry_.AddOperator("Times", DeviceType::kCpu, factory),
               "already registered on CPU");
  EXPECT_ERROR(registry_.AddOperator("New", DeviceType::kCpu, factory),
               "'New'");
  EXPECT_ERROR(registry_.AddOperator("Scale", DeviceType::kCuda, {}), "empty");
}

TEST_F(RegistryTest, TriesOwnThenTypeThenGlobalThenDefaultEngines) {
  for (const char* engine : {"A", "B", "C"}) AddEngine(engine);
  EXPECT_EQ(StrJoin(registry_.Engines("Times", DeviceType::kCpu), ","),
            ",A,B,C");
  EXPECT_EQ(Choose("CUDNN"), "");
  registry_.SetPreferredEngines(DeviceType::kCpu, {"ABSENT", "C"});
  EXPECT_EQ(Choose(""), "C");
  registry_.SetPreferredEngines(DeviceType::kCpu, {"B"}, "Times");
  EXPECT_EQ(Choose(""), "B");
  EXPECT_EQ(Choose("ABSENT, A,C"), "A");
}

TEST_F(RegistryTest, PrefersCudnnOnCuda) {
  AddEngine("", OkStatus(), DeviceType::kCuda);
  AddEngine("CUDNN", OkStatus(), DeviceType::kCuda);
  EXPECT_EQ(Choose("", DeviceType::kCuda), "CUDNN");
}

TEST_F(RegistryTest, FallsBackOnlyFromUnsupported) {
  AddEngine("PICKY", Unsupported("odd pads"));
  AddEngine("BROKEN", InvalidArgument("bad pads"));
  AddEngine("GOOD");
  EXPECT_EQ(Choose("PICKY,GOOD"), "GOOD");
  EXPECT_EQ(Choose("PICKY"), "");
  EXPECT_EQ(Choose("BROKEN,GOOD"), "bad pads");
  AddEngine("CUDNN", Unsupported("odd pads"), DeviceType::kCuda);
  EXPECT_EQ(Choose("CUDNN", DeviceType::kCuda),
            "no engine runs Times on CUDA; CUDNN says: odd pads");
}

}  // namespace
}  // namespace portafilter
