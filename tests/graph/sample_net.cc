#include "tests/graph/sample_net.h"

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
