#include "operators/optimize/draft.h"

#include <utility>

#include "core/operator_instance.h"
#include "operators/optimize/operator_traits.h"

namespace portafilter {

bool Node::IsElementwise() const {
  return Is({"Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "Scale", "Sum",
             "Copy", "StopGradient"}) ||
         (Is({"Dropout"}) && args.Bool("is_test"));
}

bool Node::IsTestBatchNorm() const {
  return Is({"SpatialBN"}) && args.Bool("is_test");
}

bool Node::IsChannelsFirst() const {
  return ToLower(args.String("order")) == "nchw";
}

bool Node::HasBatchAxis() const {
  return inputs[0].shape.size() == inputs[1].shape.size();
}

bool Node::HasActivation() const {
  return ToLower(args.String("activation")) != "identity";
}

WeightChannels Node::FilterChannels() const {
  const Shape& filter = inputs[1].shape;
  if (!Is({"ConvTranspose"})) return {filter, 0, 1};
  return {filter, IsChannelsFirst() ? 1 : filter.size() - 1, args.Int("group")};
}

OperatorDef MakeOperatorDef(const std::string& type,
                            const std::vector<std::string>& inputs,
                            const std::string& output) {
  OperatorDef def;
  def.set_type(type);
  def.mutable_input()->Assign(inputs.begin(), inputs.end());
  def.add_output(output);
  return def;
}

Status Draft::Start(NetDef net) {
  const NetInputs inputs = InputsOf(registry_, net);
  given_constants_.insert(inputs.required.begin(), inputs.required.end());
  state_.insert(inputs.optional.begin(), inputs.optional.end());
  for (const std::string& blob : blobs_.Names()) names_.insert(blob);
  names_.insert(net.external_input().begin(), net.external_input().end());
  for (const OperatorDef& op : net.op()) {
    names_.insert(op.input().begin(), op.input().end());
    names_.insert(op.output().begin(), op.output().end());
    for (const std::string& blob : op.output()) {
      if (given_constants_.contains(blob)) state_.insert(blob);
    }
  }
  for (const std::string& blob : state_) given_constants_.erase(blob);
  for (const std::string& blob : variables_) given_constants_.erase(blob);
  // Init nets leave placeholders for the data, which must not be baked in.
  for (const OperatorDef& op : net.op()) {
    if (op.input_size() > 0) given_constants_.erase(op.input(0));
  }
  const std::vector<std::string> outputs = OutputsOf(net);
  net.mutable_external_output()->Assign(outputs.begin(), outputs.end());
  outputs_.insert(outputs.begin(), outputs.end());

  // Renaming would hide an operator that may not work in place.
  PF_RETURN_IF_ERROR(Analyze(net));
  GiveEachValueAName(net);
  return Analyze(std::move(net));
}

// A blob's last value keeps the name.
void Draft::GiveEachValueAName(NetDef& net) {
  std::map<std::string, int> writes;
  for (const Node& node : nodes_) {
    for (int i = 0; i < node.def().output_size(); ++i) {
      const std::string& blob = node.def().output(i);
      ++writes[blob];
      // A sum must go on in one blob, and a random draw follows from its name.
      if (DrawsRandomValues(node.args) ||
          (node.schema->accumulates &&
           node.schema->accumulates(node.args, i))) {
        state_.insert(blob);
      }
    }
  }
  std::map<std::string, std::string> current;
  for (OperatorDef& op : *net.mutable_op()) {
    for (std::string& blob : *op.mutable_input()) {
      if (current.contains(blob)) blob = current[blob];
    }
    for (std::string& blob : *op.mutable_output()) {
      if (IsState(blob)) continue;
      const std::string name = --writes[blob] == 0 ? blob : NewName(blob);
      blob = current[blob] = name;
    }
  }
}

Status Draft::Analyze(NetDef net) {
  const NetInputs inputs = InputsOf(registry_, net);
  BlobSpecs specs;
  for (const std::string& blob : inputs.required) {
    PF_ASSIGN_OR_RETURN(const Tensor* tensor, new_constants_.contains(blob)
                                                  ? Constant(blob)
                                                  : blobs_.Get(blob));
    PF_ASSIGN_OR_RETURN(specs[blob],
                        SpecOf(*tensor, inputs.sizes.contains(blob)));
  }
  std::erase_if(new_constants_, [&](const auto& entry) {
    return !specs.contains(entry.first);
  });
  downloads_.clear();
  net.mutable_external_input()->Assign(inputs.required.begin(),
                                       inputs.required.end());
  net_ = std::make_shared<const NetDef>(std::move(net));

  PF_ASSIGN_OR_RETURN(std::vector<InferredOperator> ops,
                      InferNet(registry_, net_, std::move(specs)));
  nodes_.clear();
  readers_.clear();
  for (InferredOperator& op : ops) {
    for (const std::string& blob : op.def().input()) {
      readers_[blob].push_back(nodes_.size());
    }
    const bool built_in = IsBuiltIn(registry_, op.schema->type);
    nodes_.push_back({std::move(op), built_in});
  }
  return OkStatus();
}

Status Draft::Replace(std::vector<OperatorDef> ops) {
  NetDef net = *net_;
  net.clear_op();
  for (OperatorDef& op : ops) *net.add_op() = std::move(op);
  const Status status = Analyze(std::move(net));
  return status.ok() ? status : InternalError("a pass broke the net: ", status);
}

OptimizedNet Draft::Finish() && { return {*net_, std::move(new_constants_)}; }

bool Draft::IsVisible(const std::string& blob) const {
  return IsState(blob) || outputs_.contains(blob);
}

bool Draft::IsConstant(const std::string& blob) const {
  return given_constants_.contains(blob) || new_constants_.contains(blob);
}

std::optional<size_t> Draft::SoleReader(const std::string& blob) const {
  const auto found = readers_.find(blob);
  if (found == readers_.end() || found->second.size() != 1 || IsVisible(blob)) {
    return std::nullopt;
  }
  const OperatorDef& reader = nodes_[found->second[0]].def();
  if (reader.output_size() != 1 || IsState(reader.output(0))) {
    return std::nullopt;
  }
  return found->second[0];
}

std::string Draft::NewName(const std::string& base) {
  std::string name = base;
  while (!names_.insert(name).second) {
    name = StrCat(base, "_", ++clashes_[base] + 1);
  }
  return name;
}

StatusOr<const Tensor*> Draft::Constant(const std::string& blob) {
  if (new_constants_.contains(blob)) return &new_constants_[blob];
  PF_ASSIGN_OR_RETURN(const Tensor* given, blobs_.Get(blob));
  if (given->device().is_cpu()) return given;
  Tensor& copy = downloads_[blob];
  if (!copy.defined()) {
    PF_ASSIGN_OR_RETURN(copy, given->CopyTo(Device::Cpu()));
  }
  return &copy;
}

std::string Draft::AddConstant(const std::string& base, Tensor tensor) {
  return new_constants_.emplace(NewName(base), std::move(tensor)).first->first;
}

Status Draft::Precompute(const OperatorDef& op) {
  PF_ASSIGN_OR_RETURN(const Tensor* input, Constant(op.input(0)));
  PF_ASSIGN_OR_RETURN(
      OperatorInstance instance,
      OperatorInstance::Create(
          registry_, std::make_shared<const OperatorDef>(op), Device::Cpu()));
  Tensor* output = &new_constants_[op.output(0)];
  return instance.Run({&input, 1}, {&output, 1});
}

}  // namespace portafilter
