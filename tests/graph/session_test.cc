// Planning and replay, with a recorder that needs no GPU.
#include "graph/runtime/session.h"

#include <thread>
#include <utility>

#include "core/net.h"
#include "graph/formats/netdef.h"
#include "tests/graph/fake_recorder.h"
#include "tests/graph/sample_net.h"
#include "tests/support/log_capture.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

constexpr OptimizeOptions kNoPasses = {
    .fold = false, .fuse = false, .channels_last = false};

std::shared_ptr<const CompiledNet> Compile(const Registry& registry,
                                           const SampleNet& sample,
                                           const OptimizeOptions& passes) {
  StatusOr<Graph> graph =
      ImportNetDefToRun(registry, sample.Def(), Device::Cpu());
  EXPECT_OK(graph);
  AttachWeights(std::make_shared<const Workspace>(sample.Inputs()), *graph);
  return std::make_shared<const CompiledNet>(*std::move(graph), Device::Cpu(),
                                             passes);
}

// Runs a session beside a Net of the same operators and inputs.
class SessionTest : public testing::Test {
 protected:
  void Open(const SampleNet& sample, const OptimizeOptions& passes = kNoPasses,
            size_t max_shapes = 8, bool in_first_run = false) {
    sample_ = sample;
    session_.emplace(Compile(fake_.registry(), sample, passes),
                     SessionOptions{fake_.recorder(in_first_run), max_shapes});
    expected_ = sample.Inputs();
    reference_.emplace(
        *Net::Create(BuiltinRegistry(), sample.Def(), expected_));
  }

  void Feed(const std::string& blob, Tensor tensor) {
    EXPECT_OK(session_->Feed(blob, tensor, nullptr));
    expected_.Set(blob, std::move(tensor));
  }

  // Compares the outputs, and returns the number of operators replayed.
  size_t RunBoth() {
    EXPECT_OK(session_->Run());
    EXPECT_OK(reference_->Run());
    const Graph& graph = session_->net().graph();
    for (const ValueId id : graph.outputs()) {
      const std::string& blob = graph.value(id).blob();
      EXPECT_TRUE(Agree(session_->Find(blob), expected_.Get(blob), 1e-4))
          << blob << " of " << sample_.text;
    }
    return session_->replayed_operators();
  }

  // Likewise with a new X.
  size_t RunWith(const Shape& shape) {
    ++sample_.seed;
    sample_.shapes["X"] = shape;
    Feed("X", sample_.Input("X"));
    return RunBoth();
  }

  FakeRecorder fake_;
  SampleNet sample_;
  std::optional<Session> session_;
  Workspace expected_;
  std::optional<Net> reference_;
};

SampleNet ThreeSteps() {
  return {Op("Transpose", "X", "A") + Op("Tanh", "A", "A") +
          Op("Transpose", "A", "Y")};
}

Tensor Sizes(const std::vector<double>& sizes) {
  return *Tensor::FromValues(DataType::kInt64, {std::ssize(sizes)}, sizes);
}

TEST_F(SessionTest, RecordsInTheSecondRun) {
  Open(ThreeSteps());
  EXPECT_EQ(RunWith({2, 3}), 0);
  EXPECT_EQ(fake_.recordings, 0);
  for (int run = 0; run < 3; ++run) EXPECT_EQ(RunWith({2, 3}), 3);
  EXPECT_EQ(fake_.recordings, 1);
}

TEST_F(SessionTest, RecordingInTheFirstRunUpdatesStateOnce) {
  Open({Op("Add", "S,X", "S") + Op("Tanh", "S", "Y"), {{"S", {4}}}}, kNoPasses,
       8, /*in_first_run=*/true);
  EXPECT_EQ(RunWith({4}), 0);
  EXPECT_EQ(fake_.recordings, 1);
  EXPECT_EQ(RunWith({4}), 2);
  EXPECT_EQ(fake_.recordings, 1);
}

TEST_F(SessionTest, AnOperatorThatCannotBeReplayedCostsOnlyItself) {
  Open({Op("Transpose", "X", "A") + Op("Tanh", "A", "B") +
        Op("Dropout", "B", "C,mask", "is_test=0") + Op("Sum", "C,A", "D") +
        Op("Transpose", "D", "Y")});
  RunWith({4, 8});
  for (int run = 0; run < 3; ++run) EXPECT_EQ(RunWith({4, 8}), 4);
  EXPECT_EQ(fake_.recordings, 2);
  // The draws go on across shapes, as they do in the net as written.
  RunWith({3, 8});
  RunWith({4, 8});
}

TEST_F(SessionTest, ReplaysShapesThatAlternate) {
  Open(ThreeSteps());
  RunWith({8, 9});
  RunWith({2, 3});
  const int made = fake_.operators_made;
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(RunWith({8, 9}), 3);
    EXPECT_EQ(RunWith({2, 3}), 3);
  }
  EXPECT_EQ(fake_.recordings, 2);
  EXPECT_EQ(fake_.operators_made, made);
}

TEST_F(SessionTest, ForgetsTheShapeThatWasUsedLongestAgo) {
  Open(ThreeSteps(), kNoPasses, /*max_shapes=*/2);
  for (const int64_t rows : {5, 4, 5, 3}) RunWith({rows, 2});
  EXPECT_EQ(RunWith({5, 2}), 3);
  const int made = fake_.operators_made;
  EXPECT_EQ(RunWith({4, 2}), 0);
  EXPECT_EQ(fake_.operators_made, made + 3);
}

TEST_F(SessionTest, RecordsAgainWhenTheActivationsMove) {
  // The input and the output keep their memory.
  Open({Op("ResizeNearest", "X", "A", "width_scale=64.0 height_scale=64.0") +
        Op("MaxPool", "A", "Y", "global_pooling=1")});
  Feed("X", *Tensor::Create(DataType::kFloat32, {64}));
  RunWith({1, 1, 1, 1});
  EXPECT_EQ(RunWith({1, 1, 1, 1}), 2);
  RunWith({1, 1, 8, 8});
  EXPECT_EQ(RunWith({1, 1, 1, 1}), 0);
  EXPECT_EQ(RunWith({1, 1, 1, 1}), 2);
}

TEST_F(SessionTest, DoesNotReplayOnMemoryThatHasMoved) {
  Open(ThreeSteps());
  sample_.shapes["X"] = {2, 3};
  std::vector<Tensor> inputs;
  for (int move = 0; move < 3; ++move) {
    ++sample_.seed;
    Tensor& x = inputs.emplace_back(sample_.Input("X"));
    ASSERT_OK(session_->Bind(
        "X", *Tensor::Borrow(x.mutable_data(), x.type(), x.shape(), {})));
    expected_.Set("X", sample_.Input("X"));
    EXPECT_EQ(RunBoth(), 0);
  }
  EXPECT_EQ(fake_.recordings, 0);
  EXPECT_EQ(RunBoth(), 3);
}

TEST_F(SessionTest, StateThatChangesShapeIsNotReplayed) {
  Open({Op("Transpose", "S", "A") + Op("Scale", "A", "S", "scale=2.0"),
        {{"S", {2, 3}}}});
  for (int run = 0; run < 6; ++run) EXPECT_EQ(RunBoth(), 0);
}

TEST_F(SessionTest, ASumStartsAtZeroAndIsThenReplayed) {
  Open({Op("ConvGradient", "X,W,X", "Y", "kernel=1 no_bias=1 accumulate=1"),
        {{"W", {2, 2, 1, 1}}}});
  for (const size_t replayed : {0, 0, 1, 1}) {
    EXPECT_EQ(RunWith({1, 2, 3, 3}), replayed);
  }
}

TEST_F(SessionTest, SizesThatAreOutputsFollowTheShape) {
  Open({Op("Tanh", "X", "A") + Op("Reshape", "A", "Y,old", "shape=[-1]") +
        "external_output: ['Y', 'old']"});
  RunWith({2, 3});
  RunWith({3, 2});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(RunWith({2, 3}), 1);
    EXPECT_EQ(RunWith({3, 2}), 1);
  }
}

TEST_F(SessionTest, SizesThatAreFedSelectThePlan) {
  Open({Op("Reshape", "X,S", "A") + Op("Transpose", "A", "Y")});
  for (const size_t replayed : {0, 2}) {
    for (const double rows : {2, 3}) {
      Feed("S", Sizes({rows, -1}));
      EXPECT_EQ(RunWith({6}), replayed);
    }
  }
}

TEST_F(SessionTest, ComputedSizesSplitThePlanButNotThePasses) {
  Open({Op("Tanh", "X", "T") + Op("Concat", "P,Q", "S", "axis=0") +
            Op("Reshape", "T,S", "A") + Op("Conv", "A,W", "B", "kernel=1") +
            Op("SpatialBN", "B,b,b,b,var", "B", "is_test=1") +
            Op("Mul", "B,b", "B", "broadcast=1 axis=1") + Op("Relu", "B", "B") +
            Op("MaxPool", "B", "Y", "kernel=2"),
        {{"W", {3, 2, 1, 1}}, {"b", {3}}, {"var", {3}}}},
       {});
  Feed("P", Sizes({1, 2}));
  for (const double height : {3, 2}) {
    Feed("Q", Sizes({height, -1}));
    RunWith({24});
    EXPECT_EQ(RunWith({24}), 7);
  }
  std::vector<std::string> types;
  for (const Step* step : session_->steps()) {
    types.push_back(step->instance->def().type());
  }
  EXPECT_EQ(StrJoin(types, " "),
            "Tanh Concat Reshape NCHW2NHWC Conv MaxPool NHWC2NCHW");
  EXPECT_GT(session_->activation_bytes(), 0);

  Feed("Q", Sizes({5, -1}));
  EXPECT_ERROR(session_->Run(), "Reshape (writing 'A'): cannot give [24]");
  Feed("Q", Sizes({4, -1}));
  RunWith({24});
}

TEST_F(SessionTest, LeavesACapturingCallerToItsOwnGraph) {
  Open(ThreeSteps());
  RunWith({2, 3});
  ASSERT_OK_AND_ASSIGN(const QueueWork graph,
                       fake_.recorder().record([&](Stream stream) {
                         return session_->Run({stream});
                       }));
  EXPECT_EQ(fake_.recordings, 1);
  ++sample_.seed;
  Feed("X", sample_.Input("X"));
  ASSERT_OK(graph(nullptr));
  EXPECT_TRUE(Agree(session_->Find("Y"), sample_.Reference().Get("Y")));
}

TEST_F(SessionTest, AFailedRecordingWarnsAndIsNotTriedAgain) {
  LogCapture log;
  Open(ThreeSteps());
  fake_.refuses = true;
  for (int run = 0; run < 4; ++run) EXPECT_EQ(RunWith({2, 3}), 0);
  EXPECT_EQ(fake_.recordings, 1);
  EXPECT_EQ(log.Count("without a CUDA graph: the capture failed"), 1);
}

TEST_F(SessionTest, RandomNetsMatchTheNetAsWrittenAcrossShapes) {
  size_t replayed = 0;
  for (int seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Random random(seed);
    Open(RandomNet(random), seed % 3 == 0 ? kNoPasses : OptimizeOptions(),
         /*max_shapes=*/2, /*in_first_run=*/seed % 2 == 0);
    for (int run = 0; run < 10; ++run) {
      replayed += RunWith({random.Between(1, 3), 4, 4, 4});
    }
  }
  EXPECT_GT(replayed, 150 * 12);
}

SampleNet Residual() {
  return {Op("Conv", "X,W", "A", "kernel=1") + Op("Add", "A,Z", "Y"),
          {{"X", {1, 4, 4, 4}}, {"W", {4, 4, 1, 1}}, {"Z", {1, 4, 4, 4}}}};
}

TEST(CompiledNetTest, ReusesAProgramWhileItsPassesHold) {
  const auto net = Compile(BuiltinRegistry(), Residual(), {});
  const auto program = [&](const Shape& x, DataType type = DataType::kFloat32) {
    return net->ProgramFor({{*net->graph().Find("X"), {type, x}}}, nullptr);
  };
  ASSERT_OK_AND_ASSIGN(const auto fused, net->ProgramFor({}, nullptr));
  EXPECT_EQ(*program({1, 4, 4, 4}), fused);
  ASSERT_OK_AND_ASSIGN(const auto broadcasts, program({2, 4, 4, 4}));
  EXPECT_GT(broadcasts->graph.nodes().size(), fused->graph.nodes().size());
  EXPECT_EQ(*program({3, 4, 4, 4}), broadcasts);
  EXPECT_NE(*program({4, 4, 4}), broadcasts);
  EXPECT_ERROR(program({1, 4, 4, 4}, DataType::kFloat64), "Conv (writing 'A')");
  // A shape that broke a fusion does not cost the earlier one its own.
  EXPECT_EQ(*program({1, 4, 4, 4}), fused);
}

TEST(CompiledNetTest, KeepsFewPrograms) {
  const auto net = Compile(BuiltinRegistry(), {Op("Tanh", "X", "Y")}, {});
  std::vector<std::weak_ptr<const Program>> made;
  for (size_t rank = 0; rank <= CompiledNet::kMaxPrograms; ++rank) {
    made.emplace_back(*net->ProgramFor(
        {{net->graph().inputs()[0], {.shape = Shape(rank, 1)}}}, nullptr));
  }
  EXPECT_TRUE(made[0].expired());
  EXPECT_FALSE(made[1].expired());
}

TEST(CompiledNetTest, ThreadsShareItAtShapesOfTheirOwn) {
  const auto net = Compile(BuiltinRegistry(), Residual(), {});
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      Session session(net);
      SampleNet sample = Residual();
      for (int64_t run = 0; run < 12; ++run) {
        sample.shapes["X"][0] = 1 + (thread + run) % 3;
        ASSERT_OK(session.Feed("X", sample.Input("X"), nullptr));
        ASSERT_OK(session.Run());
        ASSERT_TRUE(Agree(session.Find("Y"), sample.Reference().Get("Y")));
      }
    });
  }
}

}  // namespace
}  // namespace portafilter
