#include <cmath>

#include "core/argument_editor.h"
#include "core/log.h"
#include "core/operator_instance.h"
#include "operators/optimize/form_changer.h"
#include "operators/optimize/passes.h"

namespace portafilter {
namespace {

OperatorDef CastTo(TensorProto::DataType type) {
  OperatorDef cast;
  cast.set_type("Cast");
  ArgumentEditor(&cast).SetInt("to", type);
  return cast;
}

// These lose nothing more than a rounding of their result. Others, such as a
// softmax with its tiny probabilities, stay in float32.
bool FollowsItsInput(const Node& node) {
  return node.IsElementwise() ||
         node.Is({"SpatialBN", "AffineChannel", "Add", "Mul", "PRelu",
                  "MaxPool", "AveragePool", "LRN", "ResizeNearest", "Concat",
                  "Split", "ChannelShuffle", "Transpose", "NCHW2NHWC",
                  "NHWC2NCHW", "Reshape", "Flatten", "Squeeze", "ExpandDims"});
}

std::set<int> Float32Indexes(const TensorSpecs& specs) {
  std::set<int> indexes;
  for (int i = 0; i < std::ssize(specs); ++i) {
    if (specs[i].type == DataType::kFloat32) indexes.insert(i);
  }
  return indexes;
}

// Whether one of those inputs is a constant that `type` is too coarse for.
StatusOr<bool> Underflows(Draft& draft, const Node& node,
                          const std::set<int>& inputs, DataType type) {
  const bool is_layer = node.IsConvolution() || node.Is({"FC"});
  for (const int i : inputs) {
    const std::string& blob = node.def().input(i);
    // A tiny bias is harmless, as the result is rounded no finer.
    if (!draft.IsConstant(blob) || (is_layer && i > 1)) continue;
    PF_ASSIGN_OR_RETURN(const Tensor* weights, draft.Constant(blob));
    const WeightChannels channels = is_layer && !weights->shape().empty()
                                        ? node.FilterChannels()
                                        : WeightChannels(weights->shape());
    if (FitIn(type, *weights, channels) != RangeFit::kUnderflows) continue;
    WarnOnce(StrCat(DescribeOperator(node.def()), " stays in float32: '", blob,
                    "' is too small for ", type));
    return true;
  }
  return false;
}

Status CheckFits(Draft& draft, const std::string& blob,
                 const std::string& lowered) {
  PF_ASSIGN_OR_RETURN(const Tensor* wide, draft.Constant(blob));
  PF_ASSIGN_OR_RETURN(const Tensor* narrow, draft.Constant(lowered));
  return DispatchFloat(narrow->type(), [&]<typename T>(T) {
    for (int64_t i = 0; i < wide->size(); ++i) {
      const float value = wide->data<float>()[i];
      if (std::isinf(static_cast<float>(narrow->data<T>()[i])) &&
          !std::isinf(value)) {
        return InvalidArgument("'", blob, "' holds ", value,
                               ", which is too large for ", narrow->type());
      }
    }
    return OkStatus();
  });
}

}  // namespace

Status LowerPrecision(Draft& draft, DataType type) {
  const bool half = type == DataType::kFloat16;
  if (!half && type != DataType::kBFloat16) {
    return InvalidArgument("the precision is ", type,
                           "; expected float16 or bfloat16");
  }
  FormChanger forms(draft, half ? "_f16" : "_bf16",
                    CastTo(half ? TensorProto::FLOAT16 : TensorProto::BFLOAT16),
                    CastTo(TensorProto::FLOAT));
  for (const Node& node : draft.nodes()) {
    const bool lowers =
        node.IsConvolution() || node.Is({"FC"}) ||
        (FollowsItsInput(node) && forms.ReadsChanged(node.def()));
    if (!lowers || node.inputs[0].type != DataType::kFloat32) {
      PF_RETURN_IF_ERROR(forms.Emit(node.def()));
      continue;
    }
    // Their parameters and statistics stay in float32.
    const bool only_image = node.Is({"SpatialBN", "AffineChannel"});
    const std::set<int> inputs =
        only_image ? FirstIndexes(1) : Float32Indexes(node.inputs);
    const std::set<int> outputs =
        only_image ? FirstIndexes(1) : Float32Indexes(node.outputs);
    PF_ASSIGN_OR_RETURN(const bool underflows,
                        Underflows(draft, node, inputs, type));
    PF_RETURN_IF_ERROR(underflows ? forms.Emit(node.def())
                                  : forms.Emit(node.def(), inputs, outputs));
  }
  for (const auto& [blob, lowered] : forms.constants()) {
    PF_RETURN_IF_ERROR(CheckFits(draft, blob, lowered));
  }
  return draft.Replace(forms.TakeOperators());
}

}  // namespace portafilter
