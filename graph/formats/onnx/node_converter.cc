#include "graph/formats/onnx/node_converter.h"

#include <algorithm>
#include <utility>

#include "core/strings.h"

namespace portafilter::onnx {

NetBuilder::NetBuilder(const GraphProto& graph, const std::string& path)
    : tensors(path) {
  model.net.set_name(graph.name());
  for (const ValueInfoProto& input : graph.input()) names[input.name()];
  for (const TensorProto& weight : graph.initializer()) names[weight.name()];
  for (const NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) names[output];
  }
}

Status NetBuilder::Define(const std::string& value, const std::string& blob) {
  if (blobs.emplace(value, blob).second) return OkStatus();
  return InvalidArgument("the model defines '", value, "' twice");
}

std::string NetBuilder::NewName(const std::string& base) {
  std::string name = base;
  while (!names.try_emplace(name).second) {
    name = StrCat(base, "_", ++names[base]);
  }
  return name;
}

Status NodeConverter::Convert(const NodeProto& node, const Converter& convert,
                              NetBuilder& builder) {
  NodeConverter converter(node, builder);
  convert(converter);
  converter.CheckNothingIsLeft();
  for (const auto& [index, blob] : converter.made_) {
    if (!converter.Needs(index) && blob != node.output(index)) continue;
    converter.Fail(builder.Define(node.output(index), blob));
  }
  return converter.status_.WithContext(
      node.op_type(), node.name().empty() ? "" : StrCat(" '", node.name(), "'"),
      " (writing '", node.output(0), "')");
}

void NodeConverter::CheckNothingIsLeft() {
  for (const AttributeProto& attribute : node_.attribute()) {
    if (asked_.contains(attribute.name())) continue;
    Fail(
        Unsupported("the attribute '", attribute.name(), "' is not supported"));
  }
  for (int i = 0; i < node_.input_size(); ++i) {
    if (!HasInput(i) || read_.contains(i)) continue;
    Fail(Unsupported("input ", i + 1, ", '", node_.input(i),
                     "', is not supported"));
  }
  for (int i = 0; i < node_.output_size(); ++i) {
    if (!Needs(i) || made_.contains(i)) continue;
    Fail(Unsupported("output ", i + 1, ", '", node_.output(i),
                     "', is not supported"));
  }
}

void NodeConverter::Fail(const Status& error) {
  if (status_.ok()) status_ = error;
}

bool NodeConverter::HasInput(int index) const {
  return index < node_.input_size() && !node_.input(index).empty();
}

std::string NodeConverter::Input(int index) {
  if (!HasInput(index)) {
    Fail(InvalidArgument("it lacks input ", index + 1));
    return "";
  }
  read_.insert(index);
  const auto blob = builder_.blobs.find(node_.input(index));
  if (blob != builder_.blobs.end()) return blob->second;
  Fail(InvalidArgument("it reads '", node_.input(index),
                       "', which no earlier node makes"));
  return "";
}

Blobs NodeConverter::Inputs() {
  int count = node_.input_size();
  while (count > 1 && !HasInput(count - 1)) --count;
  Blobs inputs = {Input(0)};
  for (int i = 1; i < count; ++i) {
    inputs.push_back(HasInput(i) ? Input(i) : Constant(Shape()));
  }
  return inputs;
}

const Tensor* NodeConverter::ConstantInput(int index) {
  const Workspace& weights = builder_.model.weights;
  const std::string blob = Input(index);
  return weights.Has(blob) ? *weights.Get(blob) : nullptr;
}

std::optional<Shape> NodeConverter::ShapeOfInput(int index) {
  if (const Tensor* constant = ConstantInput(index)) return constant->shape();
  return builder_.shapes[Input(index)];
}

bool NodeConverter::Needs(int output) const {
  return output < num_outputs() &&
         builder_.needed.contains(node_.output(output));
}

std::string NodeConverter::Output(int index) {
  if (!Needs(index)) return Temporary();
  return made_[index] = node_.output(index);
}

void NodeConverter::Alias(const std::string& blob) { made_[0] = blob; }

const AttributeProto* NodeConverter::Find(const char* attribute) const {
  const auto found =
      std::ranges::find(node_.attribute(), attribute, &AttributeProto::name);
  return found == node_.attribute().end() ? nullptr : &*found;
}

const AttributeProto* NodeConverter::Ask(const char* attribute,
                                         AttributeType type) {
  asked_.insert(attribute);
  const AttributeProto* given = Find(attribute);
  if (given == nullptr || given->type() == static_cast<int>(type)) return given;
  Fail(InvalidArgument("the attribute '", attribute, "' has the wrong type"));
  return nullptr;
}

bool NodeConverter::Has(const char* attribute) const {
  return Find(attribute) != nullptr;
}

int64_t NodeConverter::Int(const char* attribute, int64_t otherwise) {
  const AttributeProto* given = Ask(attribute, AttributeType::kInt);
  return given == nullptr ? otherwise : given->i();
}

float NodeConverter::Float(const char* attribute, float otherwise) {
  const AttributeProto* given = Ask(attribute, AttributeType::kFloat);
  return given == nullptr ? otherwise : given->f();
}

std::string NodeConverter::String(const char* attribute,
                                  const char* otherwise) {
  const AttributeProto* given = Ask(attribute, AttributeType::kString);
  return given == nullptr ? otherwise : given->s();
}

std::vector<int64_t> NodeConverter::Ints(const char* attribute) {
  const AttributeProto* given = Ask(attribute, AttributeType::kInts);
  if (given == nullptr) return {};
  return {given->ints().begin(), given->ints().end()};
}

std::vector<float> NodeConverter::Floats(const char* attribute) {
  const AttributeProto* given = Ask(attribute, AttributeType::kFloats);
  if (given == nullptr) return {};
  return {given->floats().begin(), given->floats().end()};
}

Tensor NodeConverter::TensorOf(const char* attribute) {
  const AttributeProto* given = Ask(attribute, AttributeType::kTensor);
  if (given == nullptr) return {};
  StatusOr<Tensor> tensor = builder_.tensors.Read(given->t());
  Fail(tensor.status().WithContext("the attribute '", attribute, "'"));
  return tensor.ok() ? *std::move(tensor) : Tensor();
}

void NodeConverter::Require(const char* attribute, int64_t value) {
  const int64_t given = Int(attribute, value);
  if (given == value) return;
  Fail(Unsupported("the attribute '", attribute, "' is ", given, ", and only ",
                   value, " is supported"));
}

std::string NodeConverter::Constant(StatusOr<Tensor> tensor) {
  std::string blob = Temporary();
  Fail(tensor.status());
  if (tensor.ok()) builder_.model.weights.Set(blob, *std::move(tensor));
  return blob;
}

std::string NodeConverter::Constant(const std::vector<int64_t>& values) {
  StatusOr<Tensor> list =
      Tensor::Create(DataType::kInt64, {std::ssize(values)});
  if (list.ok()) std::ranges::copy(values, list->mutable_data<int64_t>());
  return Constant(std::move(list));
}

std::string NodeConverter::Temporary() {
  return builder_.NewName(node_.output(0));
}

ArgumentEditor NodeConverter::Emit(const std::string& type, const Blobs& inputs,
                                   const Blobs& outputs) {
  OperatorDef& op = *builder_.model.net.add_op();
  op.set_type(type);
  if (!node_.name().empty()) op.set_name(node_.name());
  op.mutable_input()->Assign(inputs.begin(), inputs.end());
  op.mutable_output()->Assign(outputs.begin(), outputs.end());
  if (outputs.empty()) op.add_output(Output(0));
  return Last();
}

std::string NodeConverter::Compute(const std::string& type,
                                   const Blobs& inputs) {
  std::string result = Temporary();
  Emit(type, inputs, {result});
  return result;
}

ArgumentEditor NodeConverter::Last() {
  return ArgumentEditor(&*builder_.model.net.mutable_op()->rbegin());
}

void NodeConverter::Forward(const char* attribute, const char* argument) {
  const AttributeProto* given = Find(attribute);
  if (given == nullptr) return;
  if (argument == nullptr) argument = attribute;
  switch (static_cast<AttributeType>(given->type())) {
    case AttributeType::kFloat:
      Last().SetFloat(argument, Float(attribute, 0));
      break;
    case AttributeType::kString:
      Last().SetString(argument, String(attribute, ""));
      break;
    case AttributeType::kInts:
      Last().SetInts(argument, Ints(attribute));
      break;
    default:
      Last().SetInt(argument, Int(attribute, 0));
  }
}

}  // namespace portafilter::onnx
