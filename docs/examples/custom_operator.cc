// Registers an operator of its own, and runs it in a net with built-in ones.
#include <algorithm>
#include <iostream>
#include <utility>
#include <vector>

#include "core/io/net_file.h"
#include "core/net.h"
#include "operators/builtin.h"
#include "proto/net.pb.h"

namespace pf = portafilter;

namespace {

// The executor has checked the inputs and sized the outputs by now.
class Cap final : public pf::Operator {
 public:
  explicit Cap(const pf::Arguments& args)
      : limit_(static_cast<float>(args.Float("limit"))) {}

  pf::Status Run(const pf::Context& /*context*/, pf::Inputs inputs,
                 pf::Outputs outputs) override {
    const float* x = inputs[0]->data<float>();
    float* y = outputs[0]->mutable_data<float>();
    for (int64_t i = 0; i < inputs[0]->size(); ++i) {
      y[i] = std::min(x[i], limit_);
    }
    return pf::OkStatus();
  }

 private:
  float limit_;
};

pf::StatusOr<pf::TensorSpecs> InferCap(const pf::Arguments& /*args*/,
                                       const pf::TensorSpecs& inputs) {
  if (inputs[0].type == pf::DataType::kFloat32) return inputs;
  return pf::InvalidArgument("X must be float32, not ", inputs[0].type);
}

pf::Status RegisterCap(pf::Registry& registry) {
  PF_RETURN_IF_ERROR(registry.AddSchema({
      .type = "Cap",
      .doc = "Lowers each element to at most `limit`.",
      .inputs = {{"X", "A float32 tensor."}},
      .outputs = {{"Y", "Of the same shape."}},
      .args = {{"limit", pf::ArgType::kFloat, "The largest result.", 1.0}},
      .infer = InferCap,
  }));
  return registry.AddOperator("Cap", pf::DeviceType::kCpu,
                              pf::MakeOperator<Cap>);
}

constexpr char kNet[] = R"(
  op { type: "Relu" input: "X" output: "positive" }
  op { type: "Cap" input: "positive" output: "Y" arg { name: "limit" f: 6 } }
)";

pf::Status RunExample() {
  pf::Registry registry;
  PF_RETURN_IF_ERROR(pf::RegisterBuiltinOperators(registry));
  PF_RETURN_IF_ERROR(RegisterCap(registry));

  pf::Workspace workspace;
  PF_ASSIGN_OR_RETURN(pf::NetDef def, pf::ParseNetFile(kNet));
  PF_ASSIGN_OR_RETURN(pf::Net net,
                      pf::Net::Create(registry, std::move(def), workspace));

  const std::vector<double> values = {-2, 3, 8};
  PF_ASSIGN_OR_RETURN(pf::Tensor x, pf::Tensor::FromValues(
                                        pf::DataType::kFloat32, {3}, values));
  workspace.Set("X", std::move(x));
  PF_RETURN_IF_ERROR(net.Run());

  PF_ASSIGN_OR_RETURN(const pf::Tensor* y, workspace.Get("Y"));
  PF_ASSIGN_OR_RETURN(const std::vector<double> result, y->ToValues());
  std::cout << pf::StrJoin(result, " ") << "\n";
  return pf::OkStatus();
}

}  // namespace

int main() {
  const pf::Status status = pf::CatchExceptions(RunExample);
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
