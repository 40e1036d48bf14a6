#include "graph/predictor.h"

#include <utility>

#include "graph/runtime/session.h"
#include "tests/graph/sample_net.h"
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
    EXPECT_EQ(predictor.session().replayed_operators(), 0);
    const void* output = (*predictor.Get("Y"))->data();
    for (int seed = 1; shape[0] > 0 && seed < 3; ++seed) {
      SampleNet other = sample;
      other.seed = seed;
      Workspace blobs = sample.Inputs();
      blobs.Set("X", other.Input("X"));
      ASSERT_OK(predictor.Feed("X", other.Input("X")));
      ASSERT_OK(predictor.Run());
      EXPECT_EQ(predictor.session().replayed_operators(),
                device().is_cpu() ? 0 : predictor.session().steps().size());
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

TEST_P(PredictorTest, ReplaysAroundAnOperatorThatCannotBe) {
  SampleNet sample = {
      Op("Conv", "X,W", "A", "kernel=1") + Op("Tanh", "A", "B") +
          Op("Dropout", "B", "C,mask", "is_test=0") + Op("Sum", "C,A", "Y"),
      {{"X", {2, 2, 3, 3}}, {"W", {2, 2, 1, 1}}}};
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  for (int run = 0; run < 4; ++run) ASSERT_OK(predictor.Run());
  EXPECT_TRUE(Agree(predictor.Get("Y"), sample.Reference(4).Get("Y"), 1e-4));
  const Session& session = predictor.session();
  EXPECT_EQ(session.replayed_operators(),
            device().is_cpu() ? 0 : session.steps().size() - 1);
}

TEST_P(PredictorTest, ReplaysShapesThatAlternate) {
  SampleNet sample = Classifier();
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  for (int run = 0; run < 6; ++run) {
    sample.shapes["X"][0] = run % 2 == 0 ? 3 : 1;
    ASSERT_TRUE(Predicts(predictor, sample));
    EXPECT_EQ(predictor.session().replayed_operators() > 0,
              run >= 2 && !device().is_cpu());
  }
}

TEST_P(PredictorTest, LowersThePrecisionAfterComputedSizes) {
  const SampleNet sample = {
      Op("Copy", "S", "sizes") + Op("Reshape", "X,sizes", "A") +
          Op("Conv", "A,W", "B", "kernel=1") + Op("Relu", "B", "Y"),
      {{"X", {24}}, {"W", {3, 2, 1, 1}}}};
  ASSERT_OK_AND_ASSIGN(Predictor predictor,
                       Make(sample, {.precision = DataType::kFloat16}));
  for (const double height : {3, 3, 3, 2}) {
    Workspace blobs = sample.Inputs();
    blobs.Set("S", *Tensor::FromValues(DataType::kInt64, {4},
                                       Values{1, 2, height, -1}));
    ASSERT_OK(predictor.Feed("S", **blobs.Get("S")));
    ASSERT_OK(predictor.Run());
    const Workspace expected = sample.Reference(1, std::move(blobs));
    EXPECT_TRUE(Agree(predictor.Get("Y"), expected.Get("Y"),
                      8 * UnitRoundoff(DataType::kFloat16)));
    EXPECT_FALSE(Agree(predictor.Get("Y"), expected.Get("Y"), 1e-6));
  }
}

TEST_P(PredictorTest, FoldsWhatIsComputedFromWeightsUntilOneIsFed) {
  SampleNet sample = {
      Op("Transpose", "W", "F") + Op("Tanh", "F", "F") + Op("FC", "X,F,b", "Y"),
      {{"X", {2, 3}}, {"W", {3, 4}}, {"b", {4}}}};
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  EXPECT_TRUE(Predicts(predictor, sample));
  EXPECT_EQ(predictor.session().steps().size(), 1);
  ++sample.seed;
  for (const char* blob : {"W", "b"}) {
    ASSERT_OK(predictor.Feed(blob, sample.Input(blob)));
  }
  EXPECT_TRUE(Predicts(predictor, sample));
  EXPECT_EQ(predictor.session().steps().size(), 3);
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
  EXPECT_EQ(predictor.session().activation_bytes(), 3 * 1024);
}

TEST_P(PredictorTest, KeepsLongLivedValuesApart) {
  // Some are read hundreds of operators later, and the sizes vary.
  SampleNet sample = {Op("Tanh", "X", "A0"), {{"X", {8, 8}}}};
  Random random(1);
  for (int i = 1; i < 400; ++i) {
    const std::string old = StrCat("A", random.Between(0, i - 1));
    sample.text += Op("Concat", StrCat("A", i - 1, ",", old), "C", "axis=0") +
                   Op("Split", "C", "P,Q", "axis=0") + Op("Sum", "P,Q,X", "S") +
                   Op("Scale", "S", StrCat("A", i), "scale=0.4");
  }
  sample.text += Op("Copy", "A399", "Y");
  ASSERT_OK_AND_ASSIGN(Predictor predictor, Make(sample));
  EXPECT_TRUE(Predicts(predictor, sample));
  EXPECT_LT(predictor.session().activation_bytes(), 200 * 256);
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
  EXPECT_EQ(predictor.session().steps().front()->instance->def().type(),
            "NCHW2NHWC");
  EXPECT_ERROR(predictor.Get("A"), "add it to the net's external_output");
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
