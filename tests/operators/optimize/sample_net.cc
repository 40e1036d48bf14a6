#include "tests/operators/optimize/sample_net.h"

#include <functional>

#include "core/argument_overrides.h"
#include "core/net.h"
#include "tests/support/status_matchers.h"

namespace portafilter {

NetDef SampleNet::Def() const {
  NetDef def = ParseNet(text);
  EXPECT_OK(OverrideArguments(BuiltinRegistry(), "enable_tensor_core=0", def));
  return def;
}

Tensor SampleNet::Input(const std::string& blob, Device device) const {
  const Shape& shape = shapes.at(blob);
  Values values = Random(std::hash<std::string>()(blob) + seed)
                      .Uniform(NumElements(shape), type);
  for (double& value : values) value += blob == "var" ? 1.5 : 0;
  StatusOr<Tensor> tensor = Tensor::FromValues(type, shape, values, device);
  EXPECT_OK(tensor);
  return tensor.ok() ? *std::move(tensor) : Tensor();
}

Workspace SampleNet::Inputs(Device device) const {
  Workspace workspace;
  for (const auto& [blob, shape] : shapes) {
    workspace.Set(blob, Input(blob, device));
  }
  return workspace;
}

Workspace SampleNet::Reference(int runs, Workspace workspace) const {
  StatusOr<Net> net = Net::Create(BuiltinRegistry(), Def(), workspace);
  EXPECT_OK(net);
  for (int run = 0; net.ok() && run < runs; ++run) EXPECT_OK(net->Run());
  return workspace;
}

testing::AssertionResult Agree(const StatusOr<const Tensor*>& actual,
                               const StatusOr<const Tensor*>& expected,
                               double tolerance) {
  if (!actual.ok()) return IsOk(actual.status());
  if (!expected.ok()) return IsOk(expected.status());
  const TensorSpec got = {(*actual)->type(), (*actual)->shape()};
  const TensorSpec wanted = {(*expected)->type(), (*expected)->shape()};
  if (got != wanted) {
    return testing::AssertionFailure() << StrCat(got, " is not ", wanted);
  }
  const StatusOr<Values> values = (*actual)->ToValues();
  if (!values.ok()) return IsOk(values.status());
  return AllNear(*values, *(*expected)->ToValues(), tolerance);
}

std::string TypesOf(const NetDef& net) {
  std::vector<std::string> types;
  for (const OperatorDef& op : net.op()) types.push_back(op.type());
  return StrJoin(types, " ");
}

}  // namespace portafilter
