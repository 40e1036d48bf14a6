#include <cmath>

#include "core/argument_editor.h"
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
    PF_RETURN_IF_ERROR(node.Is({"SpatialBN", "AffineChannel"})
                           ? forms.Emit(node.def(), {0}, {0})
                           : forms.Emit(node.def(), Float32Indexes(node.inputs),
                                        Float32Indexes(node.outputs)));
  }
  for (const auto& [blob, lowered] : forms.constants()) {
    PF_RETURN_IF_ERROR(CheckFits(draft, blob, lowered));
  }
  return draft.Replace(forms.TakeOperators());
}

}  // namespace portafilter
