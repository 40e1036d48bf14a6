// Nets and weights that release 0.1.0 wrote still give what they gave then.
#include <utility>

#include "core/io/checkpoint.h"
#include "core/io/net_file.h"
#include "core/net.h"
#include "graph/gradient_net.h"
#include "graph/predictor.h"
#include "tests/graph/sample_net.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

std::string PathOf(const std::string& file) {
  return "tests/released/0.1.0/" + file;
}

Workspace Load(const std::vector<std::string>& stems) {
  Workspace blobs;
  for (const std::string& stem : stems) {
    EXPECT_OK(LoadBlobs(PathOf(stem + ".safetensors"), Device::Cpu(), blobs));
  }
  return blobs;
}

template <typename Blobs>
void ExpectResultsOf(const std::string& stem, const Blobs& actual,
                     double tolerance) {
  const Workspace expected = Load({stem + "_results"});
  EXPECT_FALSE(expected.Names().empty());
  for (const std::string& blob : expected.Names()) {
    EXPECT_TRUE(Agree(actual.Get(blob), expected.Get(blob), tolerance)) << blob;
  }
}

// As it is written, and optimized once more.
void ExpectToRun(const std::string& stem, const std::string& weights,
                 double tolerance) {
  ASSERT_OK_AND_ASSIGN(const NetDef def, ReadNetFile(PathOf(stem + ".pbtxt")));
  Workspace blobs = Load({weights, "input"});
  ASSERT_OK_AND_ASSIGN(Net net, Net::Create(BuiltinRegistry(), def, blobs));
  ASSERT_OK(net.Run());
  ExpectResultsOf(stem, blobs, tolerance);

  ASSERT_OK_AND_ASSIGN(
      Predictor predictor,
      Predictor::Create(BuiltinRegistry(), def, Load({weights, "input"})));
  ASSERT_OK(predictor.Run());
  ExpectResultsOf(stem, predictor, tolerance);
}

TEST(WrittenNetsTest, AnOptimizedNetRuns) {
  ExpectToRun("optimized", "optimized", 1e-5);
}

TEST(WrittenNetsTest, ANetInFloat16Runs) {
  ExpectToRun("optimized_f16", "optimized_f16",
              4 * UnitRoundoff(DataType::kFloat16));
}

TEST(WrittenNetsTest, AGradientNetRuns) {
  ExpectToRun("gradient", "weights", 1e-5);
}

TEST(WrittenNetsTest, GradientsKeepTheirNamesAndValues) {
  ASSERT_OK_AND_ASSIGN(const NetDef def, ReadNetFile(PathOf("net.pbtxt")));
  ASSERT_OK_AND_ASSIGN(const GradientNet built,
                       BuildGradientNet(BuiltinRegistry(), def, "y",
                                        {"x", "w", "v", "scale", "f"}));
  Workspace blobs = Load({"weights", "input"});
  ASSERT_OK_AND_ASSIGN(Net net,
                       Net::Create(BuiltinRegistry(), built.net, blobs));
  ASSERT_OK(net.Run());
  ExpectResultsOf("gradient", blobs, 1e-5);
}

}  // namespace
}  // namespace portafilter
