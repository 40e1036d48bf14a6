// From a NetDef to a typed graph, and back.
#include "graph/formats/netdef.h"

#include <algorithm>
#include <set>

#include "graph/inference.h"
#include "tests/graph/sample_net.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

StatusOr<Graph> Import(const std::string& text) {
  return ImportNetDef(BuiltinRegistry(), ParseNet(text));
}

// "X>A A>Y".
std::string WiringOf(const NetDef& net) {
  std::vector<std::string> ops;
  for (const OperatorDef& op : net.op()) {
    ops.push_back(StrJoin(op.input(), ",") + ">" + StrJoin(op.output(), ","));
  }
  return StrJoin(ops, " ");
}

TEST(NetDefTest, WritesEachValueOnce) {
  for (int seed = 0; seed < 50; ++seed) {
    Random random(seed);
    ASSERT_OK_AND_ASSIGN(const Graph graph, Import(RandomNet(random).text));
    std::set<ValueId> known(graph.inputs().begin(), graph.inputs().end());
    for (const Node& node : graph.nodes()) {
      for (const ValueId id : node.inputs) EXPECT_TRUE(known.contains(id));
      for (const ValueId id : node.outputs) {
        EXPECT_TRUE(known.insert(id).second);
        EXPECT_EQ(graph.Find(graph.value(id).name), id);
      }
    }
  }
}

TEST(NetDefTest, KeepsTheNamesThatShow) {
  const std::pair<std::string, std::string> cases[] = {
      // The last value has the name, and a new one avoids those in use.
      {Op("Relu", "X", "A") + Op("Tanh", "A", "A") + Op("Relu", "A", "A_2"),
       "X>A_3 A_3>A A>A_2"},
      {Op("Relu", "X", "X") + Op("Tanh", "X", "X"), "X>X X>X"},
      {Op("UniformFill", "", "A") + Op("Tanh", "A", "A"), ">A A>A"}};
  for (const auto& [text, wiring] : cases) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, Import(text));
    EXPECT_EQ(WiringOf(ExportNetDef(graph, {})), wiring);
  }
}

TEST(NetDefTest, WeightsAreConstantUnlessUpdatedOrOnThePathOfImages) {
  const SampleNet sample = {
      Op("Transpose", "W", "F") + Op("Conv", "X,F,b", "A", "kernel=1") +
          Op("Tanh", "Z", "T") + Op("Sum", "A,T,C,S", "Y") +
          Op("Relu", "S", "S") + "external_output: 'Y'",
      {{"W", {}}, {"X", {}}, {"b", {}}, {"Z", {}}, {"C", {}}, {"S", {}}}};
  ASSERT_OK_AND_ASSIGN(Graph graph, Import(sample.text));
  AttachWeights(std::make_shared<const Workspace>(sample.Inputs()), graph);
  std::string constants;
  for (const ValueId id : graph.inputs()) {
    if (graph.value(id).is_constant) constants += graph.value(id).name;
  }
  EXPECT_EQ(constants, "WbC");
}

TEST(InferenceTest, KnowsWhatItCanAfterComputedSizes) {
  ASSERT_OK_AND_ASSIGN(
      Graph graph,
      Import(Op("Copy", "S", "computed") + Op("Reshape", "X,computed", "A") +
             Op("Conv", "A,W", "B", "kernel=1") + Op("Relu", "B", "C") +
             Op("MaxPool", "C", "D", "kernel=2") + Op("Softmax", "D", "E") +
             Op("Reshape", "X,S", "F")));
  const auto id = [&](const char* name) { return *graph.Find(name); };
  ASSERT_OK(
      InferTypes(graph, {{id("S"), {DataType::kInt64, {4}, {1, 2, 3, -1}}},
                         {id("X"), {DataType::kFloat16, {24}}},
                         {id("W"), {DataType::kFloat16, {5, 2, 1, 1}}}}));
  constexpr int64_t kAny = kUnknownSize;
  EXPECT_EQ(graph.type(id("A")).shape, Shape(4, kAny));
  EXPECT_EQ(graph.type(id("C")).shape, Shape({kAny, 5, kAny, kAny}));
  EXPECT_EQ(graph.type(id("D")).rank(), 4);
  EXPECT_EQ(graph.type(id("D")).element, DataType::kFloat16);
  EXPECT_FALSE(graph.type(id("E")).shape.has_value());
  EXPECT_EQ(graph.type(id("F")).shape, Shape({1, 2, 3, 4}));
}

}  // namespace
}  // namespace portafilter
