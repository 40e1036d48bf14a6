#include "graph/runtime/compiled_net.h"

#include <algorithm>
#include <utility>

#include "core/net_analysis.h"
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

// The passes rely on ranks throughout. Where they relied on sizes, other sizes
// give a shape error.
bool CompiledNet::Suits(const Variant& variant,
                        const InputSpecs& variables) const {
  if (!HaveOneOutline(variant.made_for, variables)) return false;
  const Graph& known = variant.program->graph;
  Graph trial = known;
  if (!InferTypes(trial, variables).ok()) return false;
  for (ValueId id = 0; id < known.num_values(); ++id) {
    if (trial.type(id).rank() != known.type(id).rank()) return false;
  }
  return true;
}

StatusOr<std::shared_ptr<const Program>> CompiledNet::Compile(
    const InputSpecs& variables, Stream stream) const {
  // The passes read weights, which may still be on their way.
  PF_RETURN_IF_ERROR(Synchronize({device_, stream}));
  Graph graph = graph_;
  PF_RETURN_IF_ERROR(InferTypes(graph, variables));
  PF_RETURN_IF_ERROR(RunPasses(graph, passes_));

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

StatusOr<std::shared_ptr<const Program>> CompiledNet::ProgramFor(
    const InputSpecs& fed, Stream stream) const {
  // So that a placeholder, and an input in its place, share a program.
  InputSpecs variables = fed;
  for (const ValueId id : graph_.inputs()) {
    const Value& input = graph_.value(id);
    if (input.is_constant || input.is_optional || fed.contains(id)) continue;
    if (input.data == nullptr) {
      return NotFound("the net reads '", input.name, "', which was not fed");
    }
    PF_ASSIGN_OR_RETURN(variables[id],
                        SpecOf(*input.data, IsReadAsSizes(id), stream));
  }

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

}  // namespace portafilter
