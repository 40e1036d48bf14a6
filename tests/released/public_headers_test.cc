// A program written for release 0.1.0, with its headers and its Bazel targets.
// Never adapt it to a change: it is the promise.
#include <utility>

#include "core/argument_editor.h"
#include "core/arguments.h"
#include "core/data_type.h"
#include "core/device.h"
#include "core/gradient.h"
#include "core/io/checkpoint.h"
#include "core/io/net_file.h"
#include "core/net.h"
#include "core/operator.h"
#include "core/registry.h"
#include "core/schema.h"
#include "core/shape.h"
#include "core/status.h"
#include "core/tensor.h"
#include "core/workspace.h"
#include "operators/builtin.h"
#include "operators/optimize/optimize.h"
#include "operators/optimize/predictor.h"
#include "operators/training/gradient_net.h"
#include "proto/net.pb.h"
#include "tests/support/status_matchers.h"

namespace pf = portafilter;

namespace {

using Numbers = std::vector<double>;

class Times final : public pf::Operator {
 public:
  explicit Times(const pf::Arguments& args) : factor_(args.Float("factor")) {}

  pf::Status Run(const pf::Context& /*context*/, pf::Inputs inputs,
                 pf::Outputs outputs) override {
    for (int64_t i = 0; i < inputs[0]->size(); ++i) {
      outputs[0]->mutable_data<float>()[i] =
          static_cast<float>(factor_ * inputs[0]->data<float>()[i]);
    }
    return pf::OkStatus();
  }

 private:
  double factor_;
};

pf::Tensor Floats(const pf::Shape& shape, const Numbers& values) {
  return *pf::Tensor::FromValues(pf::DataType::kFloat32, shape, values,
                                 pf::Device::Cpu());
}

class ReleasedHeadersTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(pf::RegisterBuiltinOperators(registry_));
    // By position, so that a field out of its place shows.
    ASSERT_OK(registry_.AddSchema(
        {"Times",
         {"Multiply"},
         "Multiplies.",
         {{"X", "In.", false, false, false}},
         {{"Y", "Out."}},
         {{"factor", pf::ArgType::kFloat, "By what.", 1.0, false}},
         nullptr,
         [](const pf::Arguments&, const pf::TensorSpecs& inputs)
             -> pf::StatusOr<pf::TensorSpecs> { return inputs; },
         [](int, int) { return true; },
         nullptr,
         [](pf::GradientBuilder& g) {
           g.Emit("Times", {g.output_gradient(0)}, {g.InputGradient(0)});
           return pf::OkStatus();
         }}));
    ASSERT_OK(registry_.AddOperator("Times", pf::DeviceType::kCpu,
                                    pf::MakeOperator<Times>));
    ASSERT_OK_AND_ASSIGN(
        net_,
        pf::ParseNetFile("op { type: 'Conv' input: ['X', 'W'] output: 'Y' "
                         "     arg { name: 'kernel' i: 1 } } "
                         "op { type: 'Relu' input: 'Y' output: 'Y' } "
                         "op { type: 'Multiply' input: 'Y' output: 'Y' }"));
    pf::ArgumentEditor(net_.mutable_op(2)).SetFloat("factor", 10);
    blobs_.Set("X", Floats({1, 1, 1, 2}, {-1, 2}));
    blobs_.Set("W", Floats({1, 1, 1, 1}, {3}));
  }

  Numbers RunNet(const pf::NetDef& def, const std::string& blob) {
    pf::StatusOr<pf::Net> net =
        pf::Net::Create(registry_, def, blobs_, {.device = pf::Device::Cpu()});
    EXPECT_OK(net.ok() ? net->Run(nullptr) : net.status());
    return blobs_.Has(blob) ? *(*blobs_.Get(blob))->ToValues() : Numbers();
  }

  pf::Registry registry_;
  pf::NetDef net_;
  pf::Workspace blobs_;
};

TEST_F(ReleasedHeadersTest, PredictsFromACheckpoint) {
  const std::string path = testing::TempDir() + "/weights.safetensors";
  ASSERT_OK(pf::SaveBlobs(blobs_, {"W"}, path));
  pf::Workspace weights;
  ASSERT_OK(pf::LoadBlobs(path, pf::Device::Cpu(), weights));
  const pf::PredictorOptions options = {pf::Device::Cpu(), {}, false};
  ASSERT_OK_AND_ASSIGN(
      pf::Predictor predictor,
      pf::Predictor::Create(registry_, net_, std::move(weights), options));
  ASSERT_OK(predictor.Feed("X", **blobs_.Get("X"), nullptr));
  ASSERT_OK(predictor.Run(nullptr));
  EXPECT_EQ(*(*predictor.Get("Y"))->ToValues(), Numbers({0, 60}));
  EXPECT_EQ(*(*predictor.Get("W"))->ToValues(), Numbers({3}));
  ASSERT_OK(predictor.Bind("X", Floats({1, 1, 1, 1}, {1})));
  ASSERT_OK(predictor.Run());
  EXPECT_EQ(*(*predictor.Get("Y"))->ToValues(), Numbers({30}));
}

TEST_F(ReleasedHeadersTest, Optimizes) {
  const pf::OptimizeOptions passes = {true, true, std::nullopt, false, false};
  ASSERT_OK_AND_ASSIGN(pf::OptimizedNet optimized,
                       pf::OptimizeNet(registry_, net_, blobs_, {"X"}, passes));
  EXPECT_EQ(optimized.net.op_size(), 2);
  EXPECT_TRUE(optimized.constants.empty());
  EXPECT_EQ(RunNet(optimized.net, "Y"), Numbers({0, 60}));
}

TEST_F(ReleasedHeadersTest, Differentiates) {
  ASSERT_OK_AND_ASSIGN(const pf::GradientNet built,
                       pf::BuildGradientNet(registry_, net_, "Y", {"W"}));
  EXPECT_EQ(built.gradients.at("W"), "W_grad");
  EXPECT_EQ(RunNet(built.net, "W_grad"), Numbers({20}));
  pf::NetDef backward;
  ASSERT_OK_AND_ASSIGN(const std::vector<std::string> gradients,
                       pf::AppendGradient(registry_, net_.op(0), backward));
  EXPECT_EQ(gradients, std::vector<std::string>({"X_grad", "W_grad"}));
}

}  // namespace
