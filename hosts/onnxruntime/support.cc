#include "hosts/onnxruntime/support.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "hosts/onnxruntime/model_writer.h"

namespace portafilter::ort {
namespace {

// Enough for any constant that the importer reads as an argument.
constexpr size_t kMostProbedBytes = 1024;

constexpr auto kHeavy = std::to_array<std::string_view>(
    {"Conv", "ConvTranspose", "Gemm", "MatMul"});

// ONNX defines these for integers too. The library would refuse those only when
// it runs, too late for another provider.
constexpr auto kOnlyFloats =
    std::to_array<std::string_view>({"Erf", "Gemm", "MatMul", "MaxPool",
                                     "PRelu", "Relu", "Resize", "Upsample"});

// The most that every operator takes.
constexpr size_t kMostAxes = 8;

pf_dtype CheckedTypeOf(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) {
    Fail("'" + value.GetName() + "' is not known to be a tensor");
  }
  const Ort::ConstTensorTypeAndShapeInfo info =
      type.GetTensorTypeAndShapeInfo();
  const std::optional<pf_dtype> dtype = DtypeOf(info.GetElementType());
  if (!dtype) Fail("the type of '" + value.GetName() + "' is not supported");
  if (info.GetDimensionsCount() > kMostAxes)
    Fail("'" + value.GetName() + "' has too many axes");
  return *dtype;
}

void CheckTypes(const Ort::ConstNode& node) {
  for (const auto& input : Present(node.GetInputs())) CheckedTypeOf(input);
  const bool only_floats =
      std::ranges::count(kOnlyFloats, node.GetOperatorType()) > 0;
  for (const auto& output : Present(node.GetOutputs())) {
    const uint8_t code = CheckedTypeOf(output).code;
    if (only_floats && code != PF_FLOAT && code != PF_BFLOAT) {
      Fail("'" + output.GetName() + "' is not of floats");
    }
  }
}

// The importer alone knows what it takes, so it is given the node as a model.
void Probe(pf_runtime* runtime, const Ort::ConstGraph& graph,
           const Ort::ConstNode& node) {
  const std::string model =
      WriteModel(graph, {node}, Present(node.GetOutputs()), kMostProbedBytes);
  pf_net* net = nullptr;
  Check(pf_net_create(runtime, {model.data(), model.size()}, nullptr,
                      {PF_CPU, 0}, nullptr, &net));
  pf_net_destroy(net);
}

}  // namespace

bool IsHeavy(const Ort::ConstNode& node) {
  return std::ranges::count(kHeavy, node.GetOperatorType()) > 0;
}

size_t WeightBytes(const Ort::ConstNode& node) {
  size_t bytes = 0;
  for (const auto& input : Present(node.GetInputs())) {
    const Ort::ConstValue constant = ConstantOf(input);
    if (constant != nullptr) bytes += constant.GetTensorSizeInBytes();
  }
  return bytes;
}

std::optional<std::string> WhyUnsupported(pf_runtime* runtime,
                                          const Ort::ConstGraph& graph,
                                          const Ort::ConstNode& node) {
  try {
    CheckTypes(node);
    if (WeightBytes(node) > kMostWeightBytes)
      return "its weights are too large";
    Probe(runtime, graph, node);
    return std::nullopt;
  } catch (const Ort::Exception& refusal) {
    return refusal.what();
  }
}

}  // namespace portafilter::ort
