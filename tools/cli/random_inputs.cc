#include "tools/cli/random_inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <utility>

#include "core/io/file.h"
#include "core/io/text_encoding.h"
#include "graph/formats/declared_inputs.h"
#include "nlohmann/json.hpp"
#include "operators/conv/problem.h"
#include "proto/net.pb.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

namespace portafilter {
namespace {

using Shapes = std::map<std::string, Shape>;

// {"NAME": [1, 3, 224, 224], ...}, or that under "inputs".
StatusOr<Shapes> ReadShapesFile(const std::string& path) {
  PF_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, 64 << 20));
  PF_ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  nlohmann::json root;
  try {
    root = nlohmann::json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    // It starts with the library's own code for the error.
    const std::string_view cause = error.what();
    return InvalidArgument("it is not a JSON object:",
                           cause.substr(cause.find(']') + 1, 200));
  }
  if (!root.is_object()) return InvalidArgument("it is not a JSON object");
  const bool nested = root.contains("inputs") && root["inputs"].is_object();
  Shapes shapes;
  for (const auto& [name, sizes] : (nested ? root["inputs"] : root).items()) {
    if (!sizes.is_array() ||
        !std::all_of(sizes.begin(), sizes.end(),
                     [](auto& size) { return size.is_number_unsigned(); })) {
      return InvalidArgument("'", name, "' is not a list of sizes");
    }
    shapes[name] = sizes.get<Shape>();
  }
  return shapes;
}

StatusOr<Shapes> ReadItem(const std::string& item, const NetInputs& inputs) {
  const size_t equals = item.rfind('=');
  Shapes shapes;
  if (equals == std::string::npos || access(item.c_str(), F_OK) == 0) {
    PF_ASSIGN_OR_RETURN(shapes, ReadShapesFile(item));
  } else {
    Shape& shape = shapes[item.substr(0, equals)];
    for (const std::string& size : StrSplit(item.substr(equals + 1), 'x')) {
      shape.push_back(ParseInt(size).value_or(-1));
      if (shape.back() < 0) {
        return InvalidArgument("expected a shape such as 1x3x224x224");
      }
    }
  }
  std::vector<std::string> unread;
  for (const auto& [name, shape] : shapes) {
    PF_RETURN_IF_ERROR(CheckShape(shape).WithContext("'", name, "'"));
    if (std::count(inputs.required.begin(), inputs.required.end(), name) == 0) {
      unread.push_back(name);
    }
  }
  for (const std::string& name : unread) shapes.erase(name);
  if (!shapes.empty()) return shapes;
  return InvalidArgument(unread.empty() ? "it has no shapes"
                                        : DescribeUnread(unread, inputs));
}

// Values are uniform within `radius` of `center`. Data has variance 1.
struct Role {
  bool is_weight = false;
  double center = 0;
  double radius = std::sqrt(3.0);
  bool is_label = false;
};

// Variance 2 / fan-in carries a signal through a rectifier (He et al., 2015).
Role FilterRole(const OperatorDef& op, const Shape& shape) {
  int64_t axis = 1;
  for (const Argument& arg : op.arg()) {
    if (arg.name() != "axis_w") continue;
    axis = arg.i() < 0 ? arg.i() + std::ssize(shape) : arg.i();
  }
  axis = std::clamp<int64_t>(axis, 0, std::ssize(shape));
  const double fan_in = NumElements(std::span(shape).subspan(axis));
  return {true, 0, std::sqrt(6 / std::max(fan_in, 1.0))};
}

Role RoleOf(const NetDef& net, std::string blob, const Shape& shape) {
  constexpr Role kFactor = {true, 1, 0.25};
  // Below 1, or each residual block would double the variance.
  constexpr Role kDampingFactor = {true, 0.8, 0.2};
  constexpr Role kTerm = {true, 0, 0.1};
  for (const OperatorDef& op : net.op()) {
    const auto port = std::find(op.input().begin(), op.input().end(), blob) -
                      op.input().begin();
    if (port == op.input_size()) continue;
    const std::string& type = op.type();
    if (type == "Cast" || type == "NCHW2NHWC") {
      blob = op.output(0);
      continue;
    }
    if (type == "UpdateRunningStatistics") return port == 1 ? kFactor : kTerm;
    if (port == 0 || (type == "FusedNorm" && port == 3)) break;
    if (type == "FC" || (type.starts_with("Conv") && port < 3)) {
      return port == 1 ? FilterRole(op, shape) : kTerm;
    }
    if (type == "Mul" || (type == "SpatialBN" && port == 4)) return kFactor;
    if (type == "SpatialBN" || type == "FusedNorm" || type == "AffineChannel") {
      return port == 1 ? kDampingFactor : kTerm;
    }
    if (type == "Add" || type == "PRelu") return kTerm;
    return {.is_label = type == "SoftmaxWithLoss" && port == 1};
  }
  return {};
}

StatusOr<Tensor> Draw(const std::string& name, const Shape& shape,
                      DataType type, const Role& role) {
  PF_ASSIGN_OR_RETURN(
      Tensor tensor,
      Tensor::Create(role.is_label ? DataType::kInt32 : type, shape));
  if (!IsFloat(tensor.type())) {
    std::fill_n(tensor.mutable_data<char>(), tensor.bytes(), 0);
    return tensor;
  }
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937_64 engine(seed);
  DispatchFloat(type, [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.size(), [&] {
      const double unit = static_cast<double>(engine() >> 11) * 0x1p-52 - 1;
      return T(static_cast<Accumulator<T>>(role.center + role.radius * unit));
    });
  });
  return tensor;
}

}  // namespace

StatusOr<std::set<std::string>> FeedRandomInputs(const NetDef& net,
                                                 const NetInputs& inputs,
                                                 Device device,
                                                 Workspace& workspace) {
  const StatusOr<DataType> type =
      ParseShortTypeName(ToLower(FLAGS_random_type));
  PF_RETURN_IF_ERROR(type.status().WithContext("--random_type"));
  Shapes shapes;
  for (const std::string& item : StrSplit(FLAGS_random_inputs, ',')) {
    StatusOr<Shapes> later = ReadItem(item, inputs);
    PF_RETURN_IF_ERROR(later.status().WithContext("--random_inputs ", item));
    later->merge(shapes);
    shapes = *std::move(later);
  }
  PF_ASSIGN_OR_RETURN(const auto declared, ReadDeclaredInputs(net));
  std::set<std::string> data;
  for (const auto& [name, shape] : shapes) {
    const bool is_declared = declared && declared->contains(name);
    const Role role = is_declared ? Role() : RoleOf(net, name, shape);
    PF_ASSIGN_OR_RETURN(
        Tensor tensor,
        Draw(name, shape, is_declared ? *declared->at(name).element : *type,
             role));
    if (!device.is_cpu()) {
      PF_ASSIGN_OR_RETURN(tensor, tensor.CopyTo(device));
    }
    workspace.Set(name, std::move(tensor));
    if (!role.is_weight) data.insert(name);
  }
  return data;
}

}  // namespace portafilter
