#include "operators/optimize/predictor.h"

#include <utility>

#include "core/planned_net.h"
#include "tests/operators/optimize/sample_net.h"
#include "tests/support/devices.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

class PredictorTest : public DeviceTest {
 protected:
  static StatusOr<Predictor> Make(const SampleNet& sample,
                                  const OptimizeOptions& passes = {}) {
    return Predictor::Create(BuiltinRegistry(), sample.Def(), sample.Inputs(),
                             {device(), passes});
  }

  // Feeds X, runs, and compares Y.
  static testing::AssertionResult Predicts(Predictor& predictor,
                                           const SampleNet& sample,
                                           double tolerance = 1e-4) {
    Status status = predictor.Feed("X", sample.Input("X"));
    if (status.ok()) status = predictor.Run();
    if (!status.ok()) return IsOk(status);
    return Agree(predictor.Get("Y"), sample.Reference().Get("Y"), tolerance);
  }
};
PF_TEST_ON_BOTH_DEVICES(PredictorTest);

SampleNet Classifier() {
  return {Op("Conv", "X,W", "A", "kernel=3 pad=1") +
              Op("SpatialBN", "A,scale,shift,shift,var", "A", "is_test=1") +
              Op("Relu", "A", "A") +
              Op("MaxPool", "A", "B", "kernel=3 stride=2 pad=1") +
              Op("Conv", "B,V", "C", "kernel=1") + Op("Sum", "C,B", "C") +
              Op("Clip", "C", "C", "min=0.0 max=6.0") +
              Op("AveragePool", "C", "D", "global_pooling=1") +
              Op("FC", "D,F,b", "Y"),
          {{"X", {2, 3, 8, 6}},
           {"W", {8, 3, 3, 3}},
           {"V", {8, 8, 1, 1}},
           {"scale", {8}},
           {"shift", {8}},
           {"var", {8}},
           {"F", {5, 8}},
           {"b", {5}}}};
}

TEST_P(PredictorTest, FollowsNewValuesAndShapesAndThenReplays) {
  SampleNet sample = Classifier();
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  for (const Shape& shape :
       {Shape{2, 3, 8, 6}, {3, 3, 5, 9}, {1, 3, 4, 4}, {0, 3, 4, 4}}) {
    sample.shapes["X"] = shape;
    ASSERT_TRUE(Predicts(predictor, sample));
    EXPECT_FALSE(predictor.planned_net()->replayed());
    const void* output = (*predictor.Get("Y"))->data();
    for (int seed = 1; shape[0] > 0 && seed < 3; ++seed) {
      SampleNet other = sample;
      other.seed = seed;
      Workspace blobs = sample.Inputs();
      blobs.Set("X", other.Input("X"));
      ASSERT_OK(predictor.Feed("X", other.Input("X")));
      ASSERT_OK(predictor.Run());
      EXPECT_EQ(predictor.planned_net()->replayed(), !device().is_cpu());
      EXPECT_EQ((*predictor.Get("Y"))->data(), output);
      EXPECT_TRUE(Agree(predictor.Get("Y"),
                        sample.Reference(1, std::move(blobs)).Get("Y"), 1e-4));
    }
  }
}

class PredictorGpuTest : public GpuTest {};

TEST_F(PredictorGpuTest, JoinsTheCallersGraph) {
  const SampleNet sample = Classifier();
  ASSERT_OK_AND_ASSIGN(Predictor predictor,
                       Predictor::Create(BuiltinRegistry(), sample.Def(),
                                         sample.Inputs(), {Device::Cuda()}));
  SampleNet other = sample;
  other.seed = 1;
  ASSERT_OK(predictor.Feed("X", other.Input("X")));
  ASSERT_OK(predictor.Run());
  ASSERT_OK_AND_ASSIGN(const QueueWork graph, Record([&](Stream stream) {
                         return predictor.Run(stream);
                       }));
  ASSERT_OK(predictor.Feed("X", sample.Input("X")));
  ASSERT_OK(graph(nullptr));
  EXPECT_TRUE(Agree(predictor.Get("Y"), sample.Reference().Get("Y"), 1e-4));
}

TEST_P(PredictorTest, ComputesInSixteenBits) {
  for (const DataType type : {DataType::kFloat16, DataType::kBFloat16}) {
    ASSERT_OK_AND_ASSIGN(Predictor predictor,
                         Make(Classifier(), {.precision = type}));
    for (int run = 0; run < 2; ++run) {
      EXPECT_TRUE(Predicts(predictor, Classifier(), 8 * UnitRoundoff(type)));
    }
    EXPECT_FALSE(Predicts(predictor, Classifier(), 1e-6));
  }
}

TEST_P(PredictorTest, AWeightThatIsSetAgainIsNoLongerConstant) {
  const SampleNet sample = Classifier();
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  ASSERT_TRUE(Predicts(predictor, sample));
  for (int seed = 1; seed < 4; ++seed) {
    SampleNet other = sample;
    other.seed = seed;
    ASSERT_OK(predictor.Feed("W", other.Input("W")));
    EXPECT_FALSE(Predicts(predictor, sample));
    Workspace blobs = sample.Inputs();
    blobs.Set("W", other.Input("W"));
    EXPECT_TRUE(Agree(predictor.Get("Y"),
                      sample.Reference(1, std::move(blobs)).Get("Y"), 1e-4));
  }
}

TEST_P(PredictorTest, OptimizesAgainWhenAPassNoLongerHolds) {
  SampleNet sample = {
      Op("Conv", "X,W", "A", "kernel=1") + Op("Add", "A,Z", "Y"),
      {{"W", {4, 4, 1, 1}}, {"Z", {1, 4, 4, 4}}}};
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  // A residual, then a broadcast, then no batch axis.
  for (const Shape& shape : {Shape{1, 4, 4, 4}, {2, 4, 4, 4}, {4, 4, 4}}) {
    sample.shapes["X"] = shape;
    EXPECT_TRUE(Predicts(predictor, sample)) << ShapeToString(shape);
  }
}

TEST_P(PredictorTest, ReadsAndWritesTheCallersMemory) {
  const SampleNet sample = Classifier();
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  std::vector<Tensor> outputs;
  for (int move = 0; move < 2; ++move) {
    ASSERT_OK_AND_ASSIGN(outputs.emplace_back(),
                         Tensor::Create(DataType::kFloat32, {2, 5}, device()));
    Tensor& y = outputs.back();
    ASSERT_OK(predictor.Bind("X", sample.Input("X", device())));
    ASSERT_OK(predictor.Bind(
        "Y", *Tensor::Borrow(y.mutable_data(), y.type(), y.shape(), device())));
    for (int run = 0; run < 2; ++run) ASSERT_OK(predictor.Run());
    EXPECT_TRUE(Agree(&y, sample.Reference().Get("Y"), 1e-4));
  }
}

TEST_P(PredictorTest, KeepsStateAndDrawsAnewOnEachRun) {
  const std::map<std::string, Shape> shapes = {
      {"X", {2, 2, 3, 3}}, {"W", {2, 2, 1, 1}}, {"dY", {2, 2, 3, 3}}};
  const std::string conv = Op("Conv", "X,W", "A", "kernel=1");
  for (const std::string& text :
       {conv + Op("Sum", "A,X", "X") + Op("Tanh", "X", "Y"),
        Op("ConvGradient", "X,W,dY", "Y", "kernel=1 no_bias=1 accumulate=1"),
        conv + Op("Dropout", "A", "A,mask", "is_test=0") + Op("Tanh", "A", "Y"),
        conv + Op("UniformFill", "A", "B") + Op("Sum", "A,B", "B") +
            Op("Copy", "B", "Y"),
        // The shape is known only once the net runs.
        Op("GivenTensorInt64Fill", "", "S", "shape=[2] values=[4:9]") + conv +
            Op("Reshape", "A,S", "Y")}) {
    const SampleNet sample = {text, shapes};
    ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
    for (int run = 0; run < 4; ++run) ASSERT_OK(predictor.Run());
    EXPECT_TRUE(Agree(predictor.Get("Y"), sample.Reference(4).Get("Y"), 1e-4))
        << text;
  }
}

TEST_P(PredictorTest, SharesMemoryByLiveness) {
  // Each blob takes 1 KiB. K lives throughout, and Tanh works in place.
  SampleNet sample = {Op("Tanh", "X", "K") + Op("Transpose", "K", "A0"),
                      {{"X", {16, 16}}}};
  for (int i = 0; i < 8; ++i) {
    sample.text += Op("Tanh", StrCat("A", i), StrCat("B", i)) +
                   Op("Transpose", StrCat("B", i), StrCat("A", i + 1));
  }
  sample.text += Op("Sum", "A8,K", "Y");
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  EXPECT_TRUE(Predicts(predictor, sample));
  EXPECT_EQ(predictor.planned_net()->shared_bytes(), 3 * 1024);
}

TEST_P(PredictorTest, NamesFaultsAndRecovers) {
  SampleNet sample = Classifier();
  sample.shapes.erase("X");
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  EXPECT_ERROR(predictor.Run(), "reads 'X', which was not fed");
  EXPECT_ERROR(predictor.Feed("scal", sample.Input("b")), "mean 'scale'");
  EXPECT_ERROR(predictor.Bind("X", Tensor()), "holds nothing");
  EXPECT_TRUE(Predicts(predictor, Classifier()));
  sample.shapes["X"] = {2, 4, 8, 6};
  ASSERT_OK(predictor.Feed("X", sample.Input("X")));
  EXPECT_ERROR(predictor.Run(), "Conv (writing 'A'): the filter has 3 input");
  EXPECT_TRUE(Predicts(predictor, Classifier()));
  EXPECT_EQ(predictor.planned_net()->operators()->front().def().type(),
            "NCHW2NHWC");
  EXPECT_ERROR(predictor.Get("A"), "add it to the net's external_output");
}

// Few names, so that blobs are overwritten, read twice and read late.
SampleNet RandomNet(Random& random) {
  SampleNet sample = {
      .shapes = {
          {"X", {2, 4, 4, 4}}, {"W", {4, 4, 1, 1}}, {"b", {4}}, {"var", {4}}}};
  std::vector<std::string> known = {"X"};
  const auto any = [&] {
    return known[random.OneIn(3) ? random.Between(0, std::ssize(known) - 1)
                                 : std::ssize(known) - 1];
  };
  for (int count = 0; count < 12; ++count) {
    const std::string x = any();
    const std::string z = any();
    const std::string y = random.Pick({"A", "B", "C", "D", "A", "B", "C", "X"});
    const std::string apart = y == x ? (x == "E" ? "F" : "E") : y;
    const std::pair<std::string, std::string> choices[] = {
        {apart, Op("Conv", x + ",W", apart, "kernel=1")},
        {apart, Op("ConvTranspose", x + ",W,b", apart, "kernel=1")},
        {apart, Op("Transpose", x, apart, "axes=[0:2:1:3]")},
        {apart, Op("MaxPool", x, apart, "kernel=3 pad=1")},
        {y, Op("SpatialBN", x + ",b,b,b,var", y, "is_test=1")},
        {y, Op("Mul", x + ",b", y, "broadcast=1 axis=1")},
        {y, Op("Add", x + ",b", y)},
        {y, Op("Sum", StrCat(x, ",", z), y)},
        {y, Op("Add", StrCat(z, ",", x), y)},
        {y, Op(random.Pick({"Relu", "Tanh"}), x, y)}};
    const auto& [output, op] = choices[random.Between(0, 9)];
    sample.text += op;
    known.push_back(output);
  }
  sample.text +=
      StrCat("external_input: ['X', 'W', 'b', 'var'] ", "external_output: ['",
             known.back(), "', '", any(), "']");
  return sample;
}

TEST_P(PredictorTest, RandomNetsMatchTheNetAsWritten) {
  for (int seed = 0; seed < (device().is_cpu() ? 400 : 40); ++seed) {
    Random random(seed);
    const SampleNet sample = RandomNet(random);
    SCOPED_TRACE(sample.text);
    ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
    for (int run = 0; run < 2; ++run) ASSERT_OK(predictor.Run());
    const Workspace expected = sample.Reference(2);
    const NetDef def = sample.Def();
    for (const std::string& blob : def.external_output()) {
      ASSERT_TRUE(Agree(predictor.Get(blob), expected.Get(blob), 1e-4)) << blob;
    }
  }
}

}  // namespace
}  // namespace portafilter
