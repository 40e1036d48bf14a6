// The tools with which one ONNX node is turned into operators.

#ifndef PORTAFILTER_GRAPH_FORMATS_ONNX_NODE_CONVERTER_H_
#define PORTAFILTER_GRAPH_FORMATS_ONNX_NODE_CONVERTER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/argument_editor.h"
#include "graph/formats/model.h"
#include "graph/formats/onnx/tensors.h"
#include "proto/onnx.pb.h"

namespace portafilter::onnx {

using Blobs = std::vector<std::string>;

// What the nodes of one graph share.
struct NetBuilder {
  NetBuilder(const GraphProto& graph, const std::string& path);

  // Refuses a second definition of `value`.
  Status Define(const std::string& value, const std::string& blob);
  std::string NewName(const std::string& base);

  Model model;
  TensorReader tensors;
  int64_t opset = 0;
  std::set<std::string> needed;  // The values on which the outputs depend.
  std::map<std::string, std::string> blobs;            // Of the values so far.
  std::map<std::string, std::optional<Shape>> shapes;  // Those that it states.
  std::map<std::string, int> names;  // All in use, with their last suffixes.
};

class NodeConverter;
using Converter = std::function<void(NodeConverter&)>;

// It keeps the first error, and goes on with harmless values, so a converter
// checks nothing. An attribute or an input that the converter never asks for,
// and an output that it does not make, are errors too.
class NodeConverter {
 public:
  static Status Convert(const NodeProto& node, const Converter& convert,
                        NetBuilder& builder);

  int64_t opset() const { return builder_.opset; }
  void Fail(const Status& error);

  bool HasInput(int index) const;
  std::string Input(int index);
  // One that is left out before the last is an empty tensor.
  Blobs Inputs();
  // Null unless the input is a constant.
  const Tensor* ConstantInput(int index);
  // As far as the model states it.
  std::optional<Shape> ShapeOfInput(int index);
  int num_outputs() const { return node_.output_size(); }
  bool Needs(int output) const;
  // The caller must write that blob.
  std::string Output(int index);
  // The first output is that blob, under another name.
  void Alias(const std::string& blob);

  bool Has(const char* attribute) const;
  int64_t Int(const char* attribute, int64_t otherwise);
  float Float(const char* attribute, float otherwise);
  std::string String(const char* attribute, const char* otherwise);
  std::vector<int64_t> Ints(const char* attribute);
  std::vector<float> Floats(const char* attribute);
  Tensor TensorOf(const char* attribute);
  // It has no bearing on what we compute.
  void Ignore(const char* attribute) { asked_.insert(attribute); }
  // Refuses any value but that one, which is its default.
  void Require(const char* attribute, int64_t value);

  // Each returns a new blob.
  std::string Constant(StatusOr<Tensor> tensor);
  std::string Constant(const std::vector<int64_t>& values);
  std::string Temporary();
  // Adds an operator that writes `outputs`, or else the first output.
  ArgumentEditor Emit(const std::string& type, const Blobs& inputs,
                      const Blobs& outputs = {});
  // Adds one that writes a new blob, and returns that.
  std::string Compute(const std::string& type, const Blobs& inputs);
  // The arguments of the last operator.
  ArgumentEditor Last();
  // Copies the attribute, if the node has it, to one of those.
  void Forward(const char* attribute, const char* argument = nullptr);

 private:
  enum class AttributeType {
    kFloat = 1,
    kInt,
    kString,
    kTensor,
    kFloats = 6,
    kInts
  };

  NodeConverter(const NodeProto& node, NetBuilder& builder)
      : node_(node), builder_(builder) {}

  const AttributeProto* Find(const char* attribute) const;
  const AttributeProto* Ask(const char* attribute, AttributeType type);
  void CheckNothingIsLeft();

  const NodeProto& node_;
  NetBuilder& builder_;
  Status status_;
  std::set<std::string> asked_;
  std::set<int> read_;
  std::map<int, std::string> made_;  // The outputs' blobs.
};

}  // namespace portafilter::onnx

#endif  // PORTAFILTER_GRAPH_FORMATS_ONNX_NODE_CONVERTER_H_
