// Converts convolutions, pools, products and norms.

#include <algorithm>

#include "graph/formats/onnx/converters.h"

namespace portafilter::onnx {
namespace {

void ForwardWindow(NodeConverter& node) {
  node.Forward("strides");
  node.Forward("dilations");
  const std::string automatic = node.String("auto_pad", "NOTSET");
  const Shape pads = node.Ints("pads");
  const bool has_pads = std::ranges::count(pads, 0) < std::ssize(pads);
  if (has_pads && automatic == "VALID") {
    node.Fail(InvalidArgument("the attribute 'auto_pad' excludes 'pads'"));
  }
  if (has_pads) node.Last().SetInts("pads", pads);
  if (automatic != "NOTSET" && automatic != "VALID" && !automatic.empty()) {
    node.Last().SetString("auto_pad", automatic);
  }
}

void EmitConvolution(const char* type, NodeConverter& node) {
  Shape kernel = node.Ints("kernel_shape");
  const Shape filter = node.ShapeOfInput(1).value_or(Shape());
  if (kernel.empty() && filter.size() > 2) {
    kernel.assign(filter.begin() + 2, filter.end());
  }
  if (kernel.empty() || std::ranges::count(kernel, kUnknownSize) > 0) {
    node.Fail(Unsupported(
        "it needs the attribute 'kernel_shape', as the model does not state "
        "the shape of its filter"));
  }
  node.Emit(type, node.Inputs()).SetInts("kernels", kernel);
  node.Forward("group");
  ForwardWindow(node);
}

void ConvertConvTranspose(NodeConverter& node) {
  EmitConvolution("ConvTranspose", node);
  node.Forward("output_padding", "adjs");
  node.Forward("output_shape");
  if (node.Has("output_shape")) node.Last().Remove("pads");
}

Converter Pool(const char* type) {
  return [type](NodeConverter& node) {
    node.Emit(type, node.Inputs());
    node.Forward("kernel_shape", "kernels");
    node.Forward("ceil_mode");
    node.Forward("count_include_pad");
    // It orders the indices, which are refused.
    node.Ignore("storage_order");
    ForwardWindow(node);
  };
}

Converter GlobalPool(const char* type) {
  return [type](NodeConverter& node) {
    node.Emit(type, node.Inputs()).SetInt("global_pooling", 1);
  };
}

std::string Scaled(NodeConverter& node, const std::string& blob,
                   const char* attribute) {
  const float factor = node.Float(attribute, 1);
  if (factor == 1) return blob;
  std::string scaled = node.Compute("Scale", {blob});
  node.Last().SetFloat("scale", factor);
  return scaled;
}

void ConvertGemm(NodeConverter& node) {
  // With a beta of 0, not even a NaN is added.
  const bool adds = node.HasInput(2) && node.Float("beta", 1) != 0;
  if (node.HasInput(2)) node.Input(2);
  const bool scales = node.Float("alpha", 1) != 1;
  const std::string product =
      adds || scales ? node.Temporary() : node.Output(0);
  node.Emit("BatchMatMul", {node.Input(0), node.Input(1)}, {product})
      .SetInt("broadcast", 1);
  node.Forward("transA", "trans_a");
  node.Forward("transB", "trans_b");
  node.Ignore("beta");
  if (adds) {
    node.Emit("Add", {Scaled(node, product, "alpha"),
                      Scaled(node, node.Input(2), "beta")});
  } else if (scales) {
    node.Emit("Scale", {product});
    node.Forward("alpha", "scale");
  }
}

// By the batch's own moments, which is how PyTorch standardizes a filter. That
// is an instance norm of one sample that holds the whole batch.
void EmitTrainingBatchNorm(NodeConverter& node) {
  const auto reshaped = [&](const std::string& blob, const Shape& sizes) {
    return node.Compute("Reshape", {blob, node.Constant(sizes)});
  };
  const auto swapped = [&](const std::string& blob) {
    std::string result = node.Compute("Transpose", {blob});
    node.Last().SetInts("axes", {0, 2, 1, 3});
    return result;
  };
  // Only the running statistics depend on these, and those outputs are refused.
  node.Input(3);
  node.Input(4);
  const std::string rows = reshaped(node.Input(0), {0, 0, -1});
  const std::string sample =
      swapped(node.Compute("ExpandDims", {rows, node.Constant(Shape{0})}));
  const std::string normal =
      node.Compute("InstanceNorm", {sample, node.Input(1), node.Input(2)});
  node.Forward("epsilon");
  node.Emit("Reshape",
            {swapped(normal), node.Compute("Shape", {node.Input(0)})});
}

void ConvertBatchNorm(NodeConverter& node) {
  node.Require("spatial", 1);
  node.Ignore("momentum");
  // Older opsets have no such attribute.
  if (node.Int("training_mode", 0) != 0 || node.num_outputs() > 1)
    return EmitTrainingBatchNorm(node);
  node.Emit("SpatialBN", node.Inputs()).SetInt("is_test", 1);
  node.Forward("epsilon");
}

// The moments are never kept in less than float32.
void RequireWideMoments(NodeConverter& node) { node.Require("stash_type", 1); }

void ConvertGroupNorm(NodeConverter& node) {
  RequireWideMoments(node);
  node.Emit("GroupNorm", node.Inputs())
      .SetInt("group", node.Int("num_groups", 0));
  node.Forward("epsilon");
}

void EmitRowNorm(const char* type, const Blobs& outputs, NodeConverter& node) {
  RequireWideMoments(node);
  node.Emit(type, node.Inputs(), outputs).SetInt("axis", node.Int("axis", -1));
  node.Forward("epsilon");
}

void ConvertLayerNorm(NodeConverter& node) {
  if (!node.Needs(1) && !node.Needs(2))
    return EmitRowNorm("LayerNorm", {}, node);
  const std::string deviation = node.Temporary();
  EmitRowNorm("LayerNorm", {node.Output(0), node.Output(1), deviation}, node);
  node.Last().SetInt("keepdims", 1);
  if (node.Needs(2)) node.Emit("Reciprocal", {deviation}, {node.Output(2)});
}

void ConvertLrn(NodeConverter& node) {
  node.Emit("LRN", node.Inputs())
      .SetFloat("alpha", node.Float("alpha", 1e-4F))
      .SetFloat("beta", node.Float("beta", 0.75F));
  node.Forward("bias");
  node.Forward("size");
}

void ConvertDropout(NodeConverter& node) {
  node.Ignore("ratio");
  node.Ignore("seed");
  if (node.HasInput(1)) node.Input(1);
  if (node.HasInput(2)) {
    const Tensor* training = node.ConstantInput(2);
    if (training == nullptr || training->bytes() != 1 ||
        *training->data<uint8_t>() != 0) {
      node.Fail(
          Unsupported("only a 'training_mode' that is always false is "
                      "supported"));
    }
  }
  node.Alias(node.Input(0));
  if (!node.Needs(1)) return;
  const double kept[] = {1};
  node.Emit("Expand",
            {node.Constant(Tensor::FromValues(DataType::kBool, {}, kept)),
             node.Compute("Shape", {node.Input(0)})},
            {node.Output(1)});
}

}  // namespace

Converters LayerConverters() {
  return {{"AveragePool", Pool("AveragePool")},
          {"BatchNormalization", ConvertBatchNorm},
          {"Conv", [](NodeConverter& node) { EmitConvolution("Conv", node); }},
          {"ConvTranspose", ConvertConvTranspose},
          {"Dropout", ConvertDropout},
          {"Gemm", ConvertGemm},
          {"GlobalAveragePool", GlobalPool("AveragePool")},
          {"GlobalMaxPool", GlobalPool("MaxPool")},
          {"GroupNormalization", ConvertGroupNorm},
          {"InstanceNormalization", SameAs("InstanceNorm", {"epsilon"})},
          {"LRN", ConvertLrn},
          {"LayerNormalization", ConvertLayerNorm},
          {"MatMul",
           [](NodeConverter& node) {
             node.Emit("BatchMatMul", node.Inputs()).SetInt("broadcast", 1);
           }},
          {"MaxPool", Pool("MaxPool")},
          {"RMSNormalization",
           [](NodeConverter& node) { EmitRowNorm("RMSNorm", {}, node); }}};
}

}  // namespace portafilter::onnx
