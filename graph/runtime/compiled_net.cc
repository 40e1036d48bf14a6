#include "graph/runtime/compiled_net.h"

#include <algorithm>
#include <utility>

#include "core/net_analysis.h"
#include "graph/passes/derived.h"
#include "graph/passes/passes.h"

namespace portafilter {
namespace {

// Whether they are the same inputs, with the same types and ranks.
bool HaveOneOutline(const InputSpecs& a, const InputSpecs& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.type == y.second.type &&
           x.second.shape.size() == y.second.shape.size();
  });
}

// Gives the nodes that read a known value as sizes a copy of their own, which
// then stays on the CPU.
Status SetSizesApart(Graph& graph) {
  std::vector<Node> nodes = graph.nodes();
  std::unordered_map<ValueId, ValueId> copies;
  for (Node& node : nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value& value = graph.value(node.inputs[i]);
      if (!node.ReadsSizes(i) || !(value.is_constant || value.derived_from))
        continue;
      const auto [copy, is_new] = copies.try_emplace(node.inputs[i]);
      if (is_new) {
        PF_ASSIGN_OR_RETURN(Tensor data, value.data->CopyTo(Device::Cpu()));
        copy->second = graph.AddConstant(value.name, std::move(data));
        graph.value(copy->second).is_constant = value.is_constant;
        graph.value(copy->second).derived_from = value.derived_from;
      }
      node.inputs[i] = copy->second;
    }
  }
  graph.SetNodes(std::move(nodes));
  return OkStatus();
}

}  // namespace

CompiledNet::CompiledNet(Graph graph, Device device,
                         const OptimizeOptions& passes)
    : graph_(std::move(graph)),
      device_(device),
      passes_(passes),
      uses_(UsesOf(graph_)) {}

Device CompiledNet::HomeOf(ValueId input) const {
  return uses_[input].OnlyAsSizes() && !graph_.value(input).IsVisible()
             ? Device::Cpu()
             : device_;
}

StatusOr<const Tensor*> CompiledNet::Weight(ValueId input,
                                            Stream stream) const {
  const Tensor& given = *graph_.value(input).data;
  if (given.device() == HomeOf(input)) return &given;
  const std::lock_guard lock(uploads_mutex_);
  Tensor& copy = uploads_[input];
  if (!copy.defined()) {
    PF_ASSIGN_OR_RETURN(copy, given.CopyTo(HomeOf(input), stream));
  }
  return &copy;
}

bool CompiledNet::Suits(const Variant& variant,
                        const InputSpecs& variables) const {
  return HaveOneOutline(variant.made_for, variables) &&
         HoldsFor(variant.program->graph, graph_, variables);
}

StatusOr<std::shared_ptr<const Program>> CompiledNet::Compile(
    const InputSpecs& variables, Stream stream) const {
  // The passes read weights, which may still be on their way.
  PF_RETURN_IF_ERROR(Synchronize({device_, stream}));
  Graph graph = graph_;
  PF_RETURN_IF_ERROR(InferTypes(graph, variables));
  OptimizeOptions passes = passes_;
  passes.only_to_run = true;
  PF_RETURN_IF_ERROR(RunPasses(graph, passes));
  if (!device_.is_cpu()) PF_RETURN_IF_ERROR(SetSizesApart(graph));

  const auto program = std::make_shared<Program>(std::move(graph));
  for (ValueId id = 0; id < program->graph.num_values(); ++id) {
    Value& value = program->graph.value(id);
    if (!value.is_constant || value.is_input || device_.is_cpu() ||
        program->uses[id].OnlyAsSizes()) {
      continue;
    }
    PF_ASSIGN_OR_RETURN(Tensor uploaded, value.data->CopyTo(device_, stream));
    value.data = std::make_shared<const Tensor>(std::move(uploaded));
  }
  return program;
}

// So that a placeholder, and an input in its place, share a program.
StatusOr<InputSpecs> CompiledNet::AllVariables(const InputSpecs& fed,
                                               Stream stream) const {
  InputSpecs variables = fed;
  for (const ValueId id : graph_.inputs()) {
    const Value& input = graph_.value(id);
    if (input.is_constant || input.is_optional || fed.contains(id)) continue;
    if (input.data == nullptr) {
      if (!uses_[id].as_data && !uses_[id].as_sizes && !input.is_output)
        continue;
      return NotFound("the net reads '", input.name, "', which was not fed");
    }
    PF_ASSIGN_OR_RETURN(variables[id],
                        SpecOf(*input.data, IsReadAsSizes(id), stream));
  }
  return variables;
}

StatusOr<std::shared_ptr<const Program>> CompiledNet::ProgramFor(
    const InputSpecs& fed, Stream stream) const {
  PF_ASSIGN_OR_RETURN(InputSpecs variables, AllVariables(fed, stream));
  const std::lock_guard lock(variants_mutex_);
  auto found = std::ranges::find(variants_, variables, &Variant::made_for);
  if (found == variants_.end()) {
    found = std::ranges::find_if(variants_, [&](const Variant& known) {
      return Suits(known, variables);
    });
  }
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
  } else {
    PF_ASSIGN_OR_RETURN(auto program, Compile(variables, stream));
    variants_.push_front({std::move(variables), std::move(program)});
    if (variants_.size() > kMaxPrograms) variants_.pop_back();
  }
  return variants_.front().program;
}

StatusOr<CompiledNet::DerivedValues> CompiledNet::Derive(const Program& program,
                                                         const InputSpecs& fed,
                                                         Stream stream) const {
  DerivedValues values;
  std::optional<Graph> computed;
  for (ValueId id = 0; id < program.graph.num_values(); ++id) {
    const std::optional<ValueId> source = program.graph.value(id).derived_from;
    const Uses uses = program.uses[id];
    if (!source || !(uses.as_data || uses.as_sizes)) continue;
    if (!computed) {
      PF_ASSIGN_OR_RETURN(const InputSpecs variables,
                          AllVariables(fed, stream));
      PF_ASSIGN_OR_RETURN(computed,
                          DeriveAgain(program.graph, graph_, variables));
    }
    PF_ASSIGN_OR_RETURN(values[id],
                        computed->value(*source).data->CopyTo(
                            uses.as_data ? device_ : Device::Cpu(), stream));
  }
  return values;
}

}  // namespace portafilter
