#include "hosts/onnxruntime/model_writer.h"

#include <set>
#include <utility>

#include "proto/onnx.pb.h"

namespace portafilter::ort {
namespace {

constexpr int kIrVersion = 10;

void WriteTensor(const Ort::ConstValue& value, onnx::TensorProto& proto) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  if (!DtypeOf(info.GetElementType()))
    Fail("a constant has an unsupported type");
  proto.set_data_type(info.GetElementType());
  for (const int64_t size : info.GetShape()) proto.add_dims(size);
  if (const size_t bytes = value.GetTensorSizeInBytes(); bytes > 0) {
    proto.set_raw_data(value.GetTensorRawData(), bytes);
  }
}

void WriteType(const Ort::ConstValueInfo& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  const Ort::ConstTensorTypeAndShapeInfo info =
      value.TypeInfo().GetTensorTypeAndShapeInfo();
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(info.GetElementType());
  // The runtime only warns of a model that misstates the shapes inside it.
  const bool is_certain =
      value.IsRequiredGraphInput() || value.IsConstantInitializer();
  if (!info.HasShape()) return;
  auto& shape = *type.mutable_shape();
  for (const int64_t size : info.GetShape()) {
    auto& dimension = *shape.add_dim();
    if (size >= 0 && is_certain) dimension.set_dim_value(size);
  }
}

template <typename T>
T ValueOf(const Ort::ConstOpAttr& attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T, typename Field>
void WriteList(const Ort::ConstOpAttr& attribute, Field& field) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  field.Assign(values.begin(), values.end());
}

void WriteAttribute(const Ort::ConstOpAttr& attribute,
                    onnx::AttributeProto& proto) {
  // As AttributeProto numbers them.
  enum { kFloat = 1, kInt, kString, kTensor, kFloats = 6, kInts };
  proto.set_name(attribute.GetName());
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_FLOAT:
      proto.set_type(kFloat);
      return proto.set_f(ValueOf<float>(attribute));
    case ORT_OP_ATTR_INT:
      proto.set_type(kInt);
      return proto.set_i(ValueOf<int64_t>(attribute));
    case ORT_OP_ATTR_STRING:
      proto.set_type(kString);
      return proto.set_s(ValueOf<std::string>(attribute));
    case ORT_OP_ATTR_FLOATS:
      proto.set_type(kFloats);
      return WriteList<float>(attribute, *proto.mutable_floats());
    case ORT_OP_ATTR_INTS:
      proto.set_type(kInts);
      return WriteList<int64_t>(attribute, *proto.mutable_ints());
    case ORT_OP_ATTR_TENSOR: {
      proto.set_type(kTensor);
      Ort::Value tensor(nullptr);
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      return WriteTensor(tensor.GetConst(), *proto.mutable_t());
    }
    default:
      // The importer refuses it by name.
      return;
  }
}

void WriteNode(const Ort::ConstNode& node, onnx::NodeProto& proto) {
  const auto name = [](const Ort::ConstValueInfo& value) {
    return value == nullptr ? "" : value.GetName();
  };
  proto.set_name(node.GetName());
  proto.set_op_type(node.GetOperatorType());
  proto.set_domain(node.GetDomain());
  for (const auto& value : node.GetInputs()) proto.add_input(name(value));
  for (const auto& value : node.GetOutputs()) proto.add_output(name(value));
  for (const auto& attribute : node.GetAttributes())
    WriteAttribute(attribute, *proto.add_attribute());
}

}  // namespace

Values Present(Values values) {
  std::erase_if(values, [](const Ort::ConstValueInfo& value) {
    return value == nullptr;
  });
  return values;
}

Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value) {
  Ort::ConstValue constant(nullptr);
  if (value.IsConstantInitializer())
    Ort::ThrowOnError(value.GetInitializer(constant));
  return constant;
}

std::string WriteModel(const Ort::ConstGraph& graph,
                       const std::vector<Ort::ConstNode>& nodes,
                       const Values& outputs, size_t most_constant_bytes) {
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    auto& set = *model.add_opset_import();
    set.set_domain(domain);
    set.set_version(version);
  }
  onnx::GraphProto& proto = *model.mutable_graph();
  std::set<std::string> defined;
  for (const Ort::ConstNode& node : nodes) {
    for (const auto& input : Present(node.GetInputs())) {
      if (!defined.insert(input.GetName()).second) continue;
      const Ort::ConstValue constant = ConstantOf(input);
      if (constant == nullptr ||
          constant.GetTensorSizeInBytes() > most_constant_bytes) {
        WriteType(input, *proto.add_input());
        continue;
      }
      onnx::TensorProto& initializer = *proto.add_initializer();
      initializer.set_name(input.GetName());
      WriteTensor(constant, initializer);
    }
    WriteNode(node, *proto.add_node());
    for (const auto& output : Present(node.GetOutputs()))
      defined.insert(output.GetName());
  }
  for (const auto& output : outputs)
    proto.add_output()->set_name(output.GetName());
  std::string bytes;
  if (!model.SerializeToString(&bytes))
    Fail("a region's weights take more than 2 GiB");
  return bytes;
}

}  // namespace portafilter::ort
