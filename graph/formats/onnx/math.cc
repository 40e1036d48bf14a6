// Converts element-wise operators and reductions.

#include <cmath>
#include <optional>
#include <utility>

#include "graph/formats/onnx/converters.h"
#include "operators/common/type_numbers.h"

namespace portafilter::onnx {
namespace {

// Joins any number of inputs, two at a time, into the blob `result`.
void EmitChain(const char* type, const std::string& result,
               NodeConverter& node) {
  const Blobs inputs = node.Inputs();
  std::string total = inputs[0];
  for (size_t i = 1; i + 1 < inputs.size(); ++i) {
    total = node.Compute(type, {total, inputs[i]});
  }
  if (inputs.size() == 1) {
    node.Emit("Copy", inputs, {result});
  } else {
    node.Emit(type, {total, inputs.back()}, {result});
  }
}

Converter Chain(const char* type) {
  return [type](NodeConverter& node) { EmitChain(type, node.Output(0), node); };
}

void ConvertMean(NodeConverter& node) {
  const std::string sum = node.Temporary();
  EmitChain("Add", sum, node);
  const double count[] = {static_cast<double>(node.Inputs().size())};
  const std::string divisor =
      node.Constant(Tensor::FromValues(DataType::kFloat64, {}, count));
  node.Emit("Div", {sum, node.Compute("CastLike", {divisor, sum})});
}

// If it is a constant that an argument holds exactly.
std::optional<float> BoundOf(NodeConverter& node, int input, float absent) {
  if (!node.HasInput(input)) return absent;
  const Tensor* bound = node.ConstantInput(input);
  if (bound == nullptr || bound->size() != 1 || !IsFloat(bound->type()) ||
      bound->type() == DataType::kFloat64) {
    return std::nullopt;
  }
  const StatusOr<std::vector<double>> value = bound->ToValues();
  return value.ok() ? std::optional<float>(value->front()) : std::nullopt;
}

void ConvertClip(NodeConverter& node) {
  if (node.opset() < 11) return SameAs("Clip", {"min", "max"})(node);
  const std::optional<float> low = BoundOf(node, 1, -INFINITY);
  const std::optional<float> high = BoundOf(node, 2, INFINITY);
  if (!node.HasInput(1) && !node.HasInput(2)) {
    node.Alias(node.Input(0));
  } else if (low && high && *low <= *high) {
    node.Emit("Clip", {node.Input(0)})
        .SetFloat("min", *low)
        .SetFloat("max", *high);
  } else if (!node.HasInput(2)) {
    node.Emit("Max", node.Inputs());
  } else if (!node.HasInput(1)) {
    node.Emit("Min", {node.Input(0), node.Input(2)});
  } else {
    node.Emit("Min", {node.Compute("Max", {node.Input(0), node.Input(1)}),
                      node.Input(2)});
  }
}

// These are for 8-bit floats, which are refused.
void IgnoreSaturation(NodeConverter& node) {
  node.Ignore("saturate");
  node.Ignore("round_mode");
}

void ConvertCast(NodeConverter& node) {
  IgnoreSaturation(node);
  const StatusOr<DataType> type = ElementTypeOf(node.Int("to", 0));
  if (!type.ok()) return node.Fail(type.status());
  node.Emit("Cast", node.Inputs()).SetInt("to", NumberOf(*type));
}

void ConvertCastLike(NodeConverter& node) {
  IgnoreSaturation(node);
  node.Emit("CastLike", node.Inputs());
}

void ConvertGelu(NodeConverter& node) {
  const std::string form = node.String("approximate", "none");
  if (form != "none" && form != "tanh") {
    node.Fail(InvalidArgument("the attribute 'approximate' is '", form,
                              "'; expected none or tanh"));
  }
  node.Emit("Gelu", node.Inputs()).SetInt("fast_gelu", form == "tanh" ? 1 : 0);
}

void ConvertSelu(NodeConverter& node) {
  SameAs("Selu", {"alpha"})(node);
  node.Forward("gamma", "scale");
}

void ConvertSwish(NodeConverter& node) {
  const float alpha = node.Float("alpha", 1);
  if (alpha == 1) return SameAs("Swish")(node);
  const std::string scaled = node.Compute("Scale", node.Inputs());
  node.Last().SetFloat("scale", alpha);
  node.Emit("Mul", {node.Input(0), node.Compute("Sigmoid", {scaled})});
}

void ConvertMod(NodeConverter& node) {
  node.Emit(node.Int("fmod", 0) != 0 ? "Remainder" : "FloorRemainder",
            node.Inputs());
}

Converter Softmax(const char* type) {
  return [type](NodeConverter& node) {
    // Before that, it covered all axes from `axis` on.
    const bool single = node.opset() >= 13;
    node.Emit(type, node.Inputs())
        .SetInt("axis", node.Int("axis", single ? -1 : 1))
        .SetInt("single_axis", single ? 1 : 0);
  };
}

// Only a reduction that keeps its axes can take its images channels last.
Converter Reduction(const char* type) {
  return [type](NodeConverter& node) {
    Blobs inputs = node.Inputs();
    const Shape axes = node.Ints("axes");
    if (!axes.empty()) inputs.push_back(node.Constant(axes));
    const Tensor* listed = node.HasInput(1) ? node.ConstantInput(1) : nullptr;
    const bool keeps = node.Int("keepdims", 1) != 0;
    const bool squeezes =
        !keeps && (!axes.empty() || (listed != nullptr && listed->size() > 0));
    const std::string result = squeezes ? node.Temporary() : node.Output(0);
    node.Emit(type, inputs, {result})
        .SetInt("keepdims", keeps || squeezes ? 1 : 0);
    node.Forward("noop_with_empty_axes");
    if (squeezes) node.Emit("Squeeze", {result, inputs[1]});
  };
}

Converter Position(const char* type) {
  return [type](NodeConverter& node) {
    SameAs(type, {"keepdims", "select_last_index"})(node);
    node.Last().SetInt("axis", node.Int("axis", 0));
  };
}

}  // namespace

Converters MathConverters() {
  Converters converters = {
      {"ArgMax", Position("ArgMax")},
      {"ArgMin", Position("ArgMin")},
      {"Cast", ConvertCast},
      {"CastLike", ConvertCastLike},
      {"Clip", ConvertClip},
      {"CumSum", SameAs("CumSum", {"exclusive", "reverse"})},
      {"Elu", SameAs("Elu", {"alpha"})},
      {"Equal", SameAs("EQ")},
      {"Gelu", ConvertGelu},
      {"Greater", SameAs("GT")},
      {"GreaterOrEqual", SameAs("GE")},
      {"HardSigmoid", SameAs("HardSigmoid", {"alpha", "beta"})},
      {"LeakyRelu", SameAs("LeakyRelu", {"alpha"})},
      {"Less", SameAs("LT")},
      {"LessOrEqual", SameAs("LE")},
      {"LogSoftmax", Softmax("LogSoftmax")},
      {"Max", Chain("Max")},
      {"Mean", ConvertMean},
      {"Min", Chain("Min")},
      {"Mod", ConvertMod},
      {"Neg", SameAs("Negative")},
      {"PRelu", SameAs("BroadcastPRelu")},
      {"Selu", ConvertSelu},
      {"Softmax", Softmax("Softmax")},
      {"Sum", Chain("Add")},
      {"Swish", ConvertSwish}};
  for (const char* type :
       {"Abs",      "Add",   "And",     "Ceil",      "Cos",   "Div",
        "Erf",      "Exp",   "Floor",   "HardSwish", "IsNaN", "Log",
        "Mish",     "Mul",   "Not",     "Or",        "Pow",   "Reciprocal",
        "Relu",     "Round", "Sigmoid", "Sign",      "Sin",   "Softplus",
        "Softsign", "Sqrt",  "Sub",     "Tanh",      "Where", "Xor"}) {
    converters[type] = SameAs(type);
  }
  for (const char* type :
       {"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin",
        "ReduceProd", "ReduceSum", "ReduceSumSquare"}) {
    converters[type] = Reduction(type);
  }
  return converters;
}

}  // namespace portafilter::onnx
