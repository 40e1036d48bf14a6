#include "tools/bench/conv_task.h"

#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "core/argument_overrides.h"
#include "core/gradient.h"
#include "core/operator_instance.h"
#include "operators/conv/fused_conv.h"
#include "operators/conv/shapes.h"
#include "proto/net.pb.h"
#include "tools/bench/csv.h"

namespace portafilter {
namespace {

using Blobs = std::map<std::string, TensorSpec>;

bool IsFused(const Schema& schema) { return schema.type.starts_with("Fused"); }

std::optional<ConvKind> KindOf(const Schema& schema) {
  const ConvKind kind = {schema.type.find("ConvTranspose") != std::string::npos,
                         schema.type.ends_with("Gradient")};
  if (schema.type != StrCat(IsFused(schema) ? "Fused" : "", "Conv",
                            kind.transposed ? "Transpose" : "",
                            kind.gradient ? "Gradient" : "")) {
    return std::nullopt;
  }
  return kind;
}

// Infers the operator's outputs into `blobs`, and adds its task if it has one.
Status Visit(const Registry& registry, const OperatorDef& op, Blobs& blobs,
             std::vector<ConvTask>& tasks) {
  PF_ASSIGN_OR_RETURN(const Schema* schema, registry.FindSchema(op.type()));
  const auto def = std::make_shared<const OperatorDef>(op);
  PF_ASSIGN_OR_RETURN(const Arguments args, CheckDefinition(*schema, def));
  TensorSpecs inputs;
  for (const std::string& blob : op.input()) {
    if (!blobs.contains(blob)) return NotFound("there is no blob '", blob, "'");
    inputs.push_back(blobs[blob]);
  }
  PF_ASSIGN_OR_RETURN(const TensorSpecs outputs,
                      InferOutputs(*schema, args, inputs));
  for (int i = 0; i < op.output_size(); ++i) blobs[op.output(i)] = outputs[i];

  if (const std::optional<ConvKind> kind = KindOf(*schema)) {
    PF_ASSIGN_OR_RETURN(
        const ConvSettings settings,
        ParseConvSettings(args, *kind, IsFused(*schema) ? 1 : 0));
    InferredConv conv;
    if (IsFused(*schema)) {
      PF_ASSIGN_OR_RETURN(conv.problem, FusedConvProblem(args, *kind, inputs));
    } else {
      PF_ASSIGN_OR_RETURN(conv, InferConv(settings, inputs));
    }
    tasks.push_back({op.name().empty() ? op.output(0) : op.name(),
                     kind->gradient ? "bwd" : "fwd", kind->transposed,
                     conv.problem, settings.policy, def, inputs});
  }
  return OkStatus();
}

Status VisitAll(const Registry& registry, const NetDef& net, Blobs& blobs,
                std::vector<ConvTask>& tasks) {
  for (const OperatorDef& op : net.op()) {
    PF_RETURN_IF_ERROR(
        Visit(registry, op, blobs, tasks).WithContext(DescribeOperator(op)));
  }
  return OkStatus();
}

ArgumentEditor AddLayer(const std::string& type, NetDef& net) {
  OperatorDef& op = *net.add_op();
  op.set_type(type);
  op.add_input("X");
  op.add_input("W");
  op.add_output("Y");
  return ArgumentEditor(&op)
      .SetInt("exhaustive_search", 1)
      .SetInt("ws_nbytes_limit", -1);
}

// Data frames write 128.0, and spreadsheets 1.28e+02. But 1.000 may be one or a
// thousand, so it is no number.
std::optional<int64_t> ParseWholeNumber(const std::string& text) {
  if (!text.ends_with(".0") && text.find('e') == std::string::npos) {
    return ParseInt(text);
  }
  const std::optional<double> value = ParseDouble(text);
  if (!value || *value != std::floor(*value) ||
      std::abs(*value) > static_cast<double>(kMaxElements)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*value);
}

// Whole numbers joined by x, as in 56x56.
StatusOr<Shape> ReadNumbers(const CsvRow& row, const std::string& column,
                            size_t most) {
  const std::string& field = row.fields.at(column);
  Shape numbers;
  for (const std::string& piece : StrSplit(ToLower(field), 'x')) {
    numbers.push_back(ParseWholeNumber(piece).value_or(-1));
  }
  if (numbers.empty() || numbers.size() > most || !CheckShape(numbers).ok()) {
    return InvalidArgument(
        "'", column, "' is '", field, "'; expected ",
        most == 1 ? "a whole number" : "1 to 3 whole numbers, such as 56x56");
  }
  return numbers;
}

// Writes the row as a net of one operator, and the specs of its inputs.
Status DescribeLayer(const CsvRow& row, NetDef& net, Blobs& blobs) {
  std::map<std::string, int64_t> number;
  for (const char* column :
       {"n", "c_in", "c_out", "stride", "pad", "dilation", "group", "bias"}) {
    PF_ASSIGN_OR_RETURN(const Shape one, ReadNumbers(row, column, 1));
    number[column] = one[0];
  }
  PF_ASSIGN_OR_RETURN(const Shape size, ReadNumbers(row, "size", 3));
  PF_ASSIGN_OR_RETURN(const Shape kernel, ReadNumbers(row, "kernel", 3));
  PF_ASSIGN_OR_RETURN(const DataType type,
                      ParseShortTypeName(ToLower(row.fields.at("dtype"))));
  const std::string op = ToLower(row.fields.at("op"));
  if (op != "conv" && op != "convtranspose") {
    return InvalidArgument("'op' is '", row.fields.at("op"),
                           "'; expected Conv or ConvTranspose");
  }
  if (size.size() != kernel.size() || number["bias"] > 1) {
    return InvalidArgument(
        "'size' and 'kernel' must have the same axes, and 'bias' be 0 or 1");
  }
  const int64_t groups = number["group"];
  if (groups == 0 || number["c_in"] % groups != 0 ||
      number["c_out"] % groups != 0) {
    return InvalidArgument("'group' must divide 'c_in' and 'c_out'");
  }

  const bool transposed = op == "convtranspose";
  AddLayer(transposed ? "ConvTranspose" : "Conv", net)
      .SetString("order", row.fields.at("order"))
      .SetInts("kernels", kernel)
      .SetInts("strides", Shape(size.size(), number["stride"]))
      .SetInts("dilations", Shape(size.size(), number["dilation"]))
      .SetInts("pads", Shape(2 * size.size(), number["pad"]))
      .SetInt("group", groups);
  net.mutable_op(0)->set_name(row.fields.at("name"));
  if (number["bias"] == 1) net.mutable_op(0)->add_input("b");

  const bool channels_last = ToLower(row.fields.at("order")) == "nhwc";
  const auto spec = [&](int64_t outer, int64_t channels, Shape shape) {
    shape.insert(channels_last ? shape.end() : shape.begin(), channels);
    shape.insert(shape.begin(), outer);
    return TensorSpec{type, shape};
  };
  blobs["X"] = spec(number["n"], number["c_in"], size);
  blobs["W"] = spec(number[transposed ? "c_in" : "c_out"],
                    number[transposed ? "c_out" : "c_in"] / groups, kernel);
  blobs["b"] = {type, {number["c_out"]}};
  PF_RETURN_IF_ERROR(CheckShape(blobs["W"].shape));
  return CheckShape(blobs["X"].shape);
}

Status AddLayerTasks(const Registry& registry, const CsvRow& row,
                     const std::string& op_args, std::vector<ConvTask>& tasks) {
  NetDef forward;
  Blobs blobs;
  PF_RETURN_IF_ERROR(DescribeLayer(row, forward, blobs));
  PF_RETURN_IF_ERROR(OverrideArguments(registry, op_args, forward));
  PF_RETURN_IF_ERROR(VisitAll(registry, forward, blobs, tasks));
  if (tasks.back().problem.geometry.empty()) {
    return InvalidArgument("the layer has an empty tensor");
  }

  // An activation's gradient is an operator of its own, and no part of a row.
  NetDef backward;
  ArgumentEditor(forward.mutable_op(0)).Remove("activation");
  PF_RETURN_IF_ERROR(
      AppendGradient(registry, forward.op(0), backward).status());
  PF_RETURN_IF_ERROR(OverrideArguments(registry, op_args, backward));
  for (OperatorDef& op : *backward.mutable_op()) {
    ArgumentEditor(&op).Remove("activation");
  }
  blobs["Y_grad"] = blobs["Y"];
  return VisitAll(registry, backward, blobs, tasks);
}

}  // namespace

StatusOr<std::vector<ConvTask>> TasksOfNet(const Registry& registry,
                                           const NetDef& net, Blobs blobs) {
  std::vector<ConvTask> tasks;
  PF_RETURN_IF_ERROR(VisitAll(registry, net, blobs, tasks));
  if (tasks.empty()) return InvalidArgument("the net has no convolution");
  return tasks;
}

StatusOr<std::vector<ConvTask>> TasksOfLayers(const Registry& registry,
                                              std::string_view csv,
                                              const std::string& only,
                                              const std::string& op_args) {
  PF_ASSIGN_OR_RETURN(std::vector<CsvRow> rows,
                      ReadCsv(csv, {"name", "op", "dtype", "order", "n", "c_in",
                                    "c_out", "size", "kernel", "stride", "pad",
                                    "dilation", "group", "bias"}));
  std::vector<ConvTask> tasks;
  for (CsvRow& row : rows) {
    const std::string label = row.fields["name"] + " " + row.fields["family"];
    if (label.find(only) == std::string::npos) continue;
    PF_RETURN_IF_ERROR(AddLayerTasks(registry, row, op_args, tasks)
                           .WithContext("line ", row.line));
  }
  if (rows.empty()) return InvalidArgument("it lists no layer");
  if (tasks.empty()) {
    return InvalidArgument("no layer's name or family holds '", only, "'");
  }
  return tasks;
}

StatusOr<ConvTask> TaskOfProblem(const Registry& registry,
                                 const std::string& problem,
                                 const std::string& op_args) {
  // The policy is read from an operator's arguments, so a layer stands in.
  NetDef net;
  AddLayer("Conv", net).SetInts("kernels", {1});
  PF_RETURN_IF_ERROR(OverrideArguments(registry, op_args, net));
  const TensorSpec single = {.shape = {1, 1, 1}};
  PF_ASSIGN_OR_RETURN(
      const std::vector<ConvTask> stand_in,
      TasksOfNet(registry, net, {{"X", single}, {"W", single}}));
  ConvTask task = {.name = "problem", .policy = stand_in[0].policy};
  PF_ASSIGN_OR_RETURN(task.problem, ParseProblem(problem));
  task.pass = task.problem.OnlyDataPass() == task.problem ? "fwd" : "bwd";
  return task;
}

}  // namespace portafilter
