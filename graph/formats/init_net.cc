#include "graph/formats/init_net.h"

#include <cmath>
#include <limits>
#include <vector>

#include "core/argument_editor.h"
#include "operators/common/type_numbers.h"
#include "proto/net.pb.h"

namespace portafilter {
namespace {

Status AppendFill(const std::string& name, const Tensor& weight, NetDef& net) {
  const DataType type = weight.type();
  PF_ASSIGN_OR_RETURN(const std::vector<double> values, weight.ToValues());
  OperatorDef& fill = *net.add_op();
  fill.add_output(name);
  ArgumentEditor editor(&fill);
  editor.SetInts("shape", weight.shape());
  DataType filled = DataType::kInt32;
  if (IsFloat(type)) {
    filled = DataType::kFloat32;
    fill.set_type("GivenTensorFill");
    const std::vector<float> singles(values.begin(), values.end());
    for (size_t i = 0; i < values.size(); ++i) {
      if (singles[i] == values[i] || std::isnan(values[i])) continue;
      return Unsupported(
          "an init net holds only float32 values; use safetensors");
    }
    editor.SetFloats("values", singles);
  } else if (type == DataType::kInt64) {
    filled = type;
    fill.set_type("GivenTensorInt64Fill");
    editor.SetInts("values", {weight.data<int64_t>(),
                              weight.data<int64_t>() + weight.size()});
  } else {
    fill.set_type("GivenTensorIntFill");
    editor.SetInts("values",
                   std::vector<int64_t>(values.begin(), values.end()));
  }
  if (filled == type) return OkStatus();
  fill.set_output(0, name + "_uncast");
  OperatorDef& cast = *net.add_op();
  cast.set_type("Cast");
  cast.add_input(name + "_uncast");
  cast.add_output(name);
  ArgumentEditor(&cast).SetInt("to", NumberOf(type));
  return OkStatus();
}

}  // namespace

StatusOr<std::string> SerializeInitNet(
    const std::map<std::string, const Tensor*>& weights) {
  NetDef net;
  for (const auto& [name, weight] : weights) {
    PF_ASSIGN_OR_RETURN(const Tensor host, weight->CopyTo(Device::Cpu()));
    PF_RETURN_IF_ERROR(
        AppendFill(name, host, net).WithContext("weight '", name, "'"));
  }
  if (net.ByteSizeLong() > std::numeric_limits<int>::max()) {
    return InvalidArgument(
        "an init net cannot hold over 2 GiB; use safetensors");
  }
  return net.SerializePartialAsString();
}

}  // namespace portafilter
