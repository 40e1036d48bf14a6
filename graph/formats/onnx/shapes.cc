// Converts constants, and the operators that only move elements.

#include <utility>

#include "graph/formats/onnx/converters.h"

namespace portafilter::onnx {
namespace {

StatusOr<Tensor> ListOf(const std::vector<float>& values) {
  return Tensor::FromValues(DataType::kFloat32, {std::ssize(values)},
                            std::vector<double>(values.begin(), values.end()));
}

StatusOr<Tensor> Scalar(float value) {
  const double values[] = {value};
  return Tensor::FromValues(DataType::kFloat32, {}, values);
}

void ConvertConstant(NodeConverter& node) {
  if (node.Has("value")) {
    node.Alias(node.Constant(node.TensorOf("value")));
  } else if (node.Has("value_float")) {
    node.Alias(node.Constant(Scalar(node.Float("value_float", 0))));
  } else if (node.Has("value_floats")) {
    node.Alias(node.Constant(ListOf(node.Floats("value_floats"))));
  } else if (node.Has("value_ints")) {
    node.Alias(node.Constant(node.Ints("value_ints")));
  } else if (node.Has("value_int")) {
    StatusOr<Tensor> value = Tensor::Create(DataType::kInt64, {});
    if (value.ok()) *value->mutable_data<int64_t>() = node.Int("value_int", 0);
    node.Alias(node.Constant(std::move(value)));
  }
}

void ConvertConstantOfShape(NodeConverter& node) {
  StatusOr<Tensor> value = Scalar(0);
  if (node.Has("value")) value = node.TensorOf("value");
  if (value.ok() && value->size() != 1) {
    value = InvalidArgument("the attribute 'value' must have one element");
  }
  if (value.ok()) node.Fail(value->Resize(value->type(), {}, Device::Cpu()));
  node.Emit("Expand", {node.Constant(std::move(value)), node.Input(0)});
}

void ConvertSize(NodeConverter& node) {
  node.Emit("ReduceProd", {node.Compute("Shape", node.Inputs())})
      .SetInt("keepdims", 0);
}

void ConvertReshape(NodeConverter& node) {
  node.Emit("Reshape", node.Inputs());
  node.Forward("allowzero", "allow_zero");
}

// Older opsets have the axes as an attribute.
Converter AlongAxes(const char* type) {
  return [type](NodeConverter& node) {
    node.Emit(type, {node.Input(0), node.HasInput(1)
                                        ? node.Input(1)
                                        : node.Constant(node.Ints("axes"))});
  };
}

void ConvertTranspose(NodeConverter& node) {
  node.Emit("Transpose", node.Inputs());
  node.Forward("perm", "axes");
}

void ConvertConcat(NodeConverter& node) {
  if (!node.Has("axis")) {
    node.Fail(InvalidArgument("it lacks the attribute 'axis'"));
  }
  SameAs("Concat", {"axis"})(node);
}

void ConvertSplit(NodeConverter& node) {
  Blobs parts;
  parts.reserve(node.num_outputs());
  for (int i = 0; i < node.num_outputs(); ++i) parts.push_back(node.Output(i));
  node.Require("num_outputs", node.num_outputs());
  node.Emit("Split", node.Inputs(), parts)
      .SetInt("axis", node.Int("axis", 0))
      .SetInt("uneven", node.Has("num_outputs") ? 1 : 0);
  node.Forward("split");
}

void ConvertSlice(NodeConverter& node) {
  if (node.opset() >= 10) return SameAs("StridedSlice")(node);
  node.Emit("StridedSlice", {node.Input(0), node.Constant(node.Ints("starts")),
                             node.Constant(node.Ints("ends")),
                             node.Constant(node.Ints("axes"))});
}

void ConvertGather(NodeConverter& node) {
  SameAs("Gather", {"axis"})(node);
  node.Last().SetInt("wrap_indices", 1);
}

void ConvertPad(NodeConverter& node) {
  if (node.opset() >= 11) return SameAs("Pad", {"mode"})(node);
  node.Emit("Pad", {node.Input(0), node.Constant(node.Ints("pads")),
                    node.Constant(Scalar(node.Float("value", 0)))});
  node.Forward("mode");
}

// Also Resize in opset 10.
void ConvertUpsample(NodeConverter& node) {
  node.Emit("Resize",
            {node.Input(0), node.HasInput(1)
                                ? node.Input(1)
                                : node.Constant(ListOf(node.Floats("scales")))})
      .SetString("coordinate_transformation_mode", "asymmetric")
      .SetString("nearest_mode", "floor");
  node.Forward("mode");
}

void ConvertResize(NodeConverter& node) {
  if (node.opset() < 11) return ConvertUpsample(node);
  // Where there are sizes, older opsets have empty scales too.
  if (node.HasInput(2)) node.Input(2);
  Blobs inputs = {node.Input(0), node.Input(node.HasInput(3) ? 3 : 2)};
  const std::string region = node.HasInput(1) ? node.Input(1) : "";
  if (node.String("coordinate_transformation_mode", "") ==
          "tf_crop_and_resize" &&
      !region.empty()) {
    inputs.push_back(region);
  }
  node.Emit("Resize", inputs);
  for (const char* name :
       {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a",
        "exclude_outside", "extrapolation_value", "keep_aspect_ratio_policy",
        "mode", "nearest_mode"}) {
    node.Forward(name);
  }
}

Converter Blocks(const char* type) {
  return [type](NodeConverter& node) {
    SameAs(type, {"mode"})(node);
    node.Forward("blocksize", "block_size");
  };
}

}  // namespace

Converters ShapeConverters() {
  return {{"Concat", ConvertConcat},
          {"Constant", ConvertConstant},
          {"ConstantOfShape", ConvertConstantOfShape},
          {"DepthToSpace", Blocks("DepthToSpace")},
          {"Expand", SameAs("Expand")},
          {"Flatten", SameAs("Flatten", {"axis"})},
          {"Gather", ConvertGather},
          {"Identity", [](NodeConverter& node) { node.Alias(node.Input(0)); }},
          {"Pad", ConvertPad},
          {"Range",
           [](NodeConverter& node) {
             // 16-bit ranges are counted in float64.
             node.Ignore("stash_type");
             node.Emit("Range", {node.Input(0), node.Input(1), node.Input(2)});
           }},
          {"Reshape", ConvertReshape},
          {"Resize", ConvertResize},
          {"Shape", SameAs("Shape", {"start", "end"})},
          {"Size", ConvertSize},
          {"Slice", ConvertSlice},
          {"SpaceToDepth", Blocks("SpaceToDepth")},
          {"Split", ConvertSplit},
          {"Squeeze", AlongAxes("Squeeze")},
          {"Tile", SameAs("NumpyTile")},
          {"Transpose", ConvertTranspose},
          {"Unsqueeze", AlongAxes("ExpandDims")},
          {"Upsample", ConvertUpsample}};
}

}  // namespace portafilter::onnx
