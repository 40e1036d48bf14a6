#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "graph/passes/queries.h"
#include "graph/passes/readers.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/step_reader.h"

namespace portafilter {
namespace {

// The kernels that take steps move this many 16-bit channels at a time.
constexpr int64_t kVector = 8;
constexpr size_t kMostParts = 6;

using Run = std::vector<NodeSteps>;

// A convolution, and what it takes over.
struct Fusion {
  bool TakesNothing() const {
    return parts.size() == 1 && before.empty() && after.empty() && !statistics;
  }

  const Node* conv;
  std::vector<ValueId> parts;  // Of its input.
  ValueId result;
  Run before;
  Run after;
  std::optional<ValueId> statistics;
};

bool HasRoom(const Run& run, const NodeSteps& more) {
  size_t count = more.steps.size();
  for (const NodeSteps& taken : run) count += taken.steps.size();
  return count <= kMostSteps;
}

class StepFuser {
 public:
  explicit StepFuser(Graph& graph)
      : graph_(graph), readers_(graph), rewriter_(graph) {
    for (size_t index = 0; index < graph.nodes().size(); ++index) {
      const Node& node = graph.nodes()[index];
      if (!node.outputs.empty()) writers_[node.outputs[0]] = index;
      if (CanFuse(node))
        fusions_[index] = {&node, {node.inputs[0]}, node.outputs[0]};
    }
  }

  Status Fuse() {
    if (fusions_.empty()) return OkStatus();
    // Backwards, so that of two convolutions the later one takes their sum.
    for (auto at = fusions_.rbegin(); at != fusions_.rend(); ++at) {
      PF_RETURN_IF_ERROR(TakeEpilogue(at->second));
      ending_at_[at->second.result] = &at->second;
    }
    for (auto& [index, fusion] : fusions_)
      PF_RETURN_IF_ERROR(TakePrologue(fusion));
    for (auto& [index, fusion] : fusions_) TakeConcatenation(fusion);
    for (const Node& node : graph_.nodes()) AskForStatistics(node);
    return rewriter_.Run(
        [&](const Node& node, size_t index) { return Emit(node, index); });
  }

 private:
  bool CanFuse(const Node& node) const {
    if (!node.IsConvolution() ||
        node.traits.layout != LayoutRule::kOrderArgument)
      return false;
    const ValueType& y = graph_.type(node.outputs[0]);
    return y.IsComplete() && SizeOf(*y.element) == 2 &&
           NumElements(*y.shape) > 0 && !node.IsChannelsFirst() &&
           HasBatchAxis(graph_, node) && !ReadsPinned(graph_, node) &&
           IsPointwise(
               *FindActivation(ToLower(node.args.String("activation"))));
  }

  bool HasWholeVectors(ValueId id) const {
    const int64_t channels = graph_.type(id).shape->back();
    return channels > 0 && channels % kVector == 0;
  }

  Status TakeEpilogue(Fusion& fusion) {
    if (!HasWholeVectors(fusion.result)) return OkStatus();
    while (const std::optional<size_t> index = readers_.Sole(fusion.result)) {
      const Node& node = graph_.nodes()[*index];
      const size_t port =
          std::ranges::find(node.inputs, fusion.result) - node.inputs.begin();
      PF_ASSIGN_OR_RETURN(std::optional<NodeSteps> next,
                          ReadSteps(graph_, *index, port));
      if (!next || next->kind >= NodeSteps::kGate ||
          !HasRoom(fusion.after, *next) ||
          !in_epilogues_.insert(*index).second) {
        break;
      }
      fusion.after.push_back(*std::move(next));
      fusion.result = node.outputs[0];
    }
    return OkStatus();
  }

  // Whether the node at `index` is a convolution that reads `id` as its image
  // alone. Several may repeat one prologue, unless they are grouped.
  bool Convolves(size_t index, ValueId id, bool is_shared) const {
    const Node& node = graph_.nodes()[index];
    return fusions_.contains(index) && node.inputs[0] == id &&
           std::ranges::count(node.inputs, id) == 1 &&
           (!is_shared || node.args.Int("group") == 1);
  }

  Status TakePrologue(Fusion& fusion) {
    ValueId& source = fusion.parts[0];
    const std::vector<size_t>& all = readers_.All(source);
    if (!HasWholeVectors(source) ||
        !std::ranges::all_of(all, [&](size_t index) {
          return Convolves(index, source, all.size() > 1);
        })) {
      return OkStatus();
    }
    while (writers_.contains(source) && !graph_.value(source).IsVisible()) {
      const size_t index = writers_[source];
      if (in_epilogues_.contains(index) || graph_.nodes()[index].inputs.empty())
        break;
      PF_ASSIGN_OR_RETURN(std::optional<NodeSteps> last,
                          ReadSteps(graph_, index, 0));
      if (!last && graph_.nodes()[index].inputs.size() == 2) {
        PF_ASSIGN_OR_RETURN(last, ReadSteps(graph_, index, 1));
      }
      if (!last || last->kind == NodeSteps::kSum ||
          !HasRoom(fusion.before, *last) ||
          (last->kind == NodeSteps::kGate &&
           !graph_.Assume({{last->source, last->operand}, IsGateOf}))) {
        break;
      }
      source = last->source;
      in_prologues_[index] = last->kind;
      fusion.before.insert(fusion.before.begin(), *last);
      // A norm's source must be stored, for its moments.
      if (last->kind == NodeSteps::kNorm || readers_.All(source).size() > 1)
        break;
    }
    return OkStatus();
  }

  // Only if all of its readers can do without it.
  void TakeConcatenation(Fusion& fusion) {
    const ValueId whole = fusion.parts[0];
    if (!writers_.contains(whole) || graph_.value(whole).IsVisible()) return;
    const Node& concat = graph_.nodes()[writers_[whole]];
    if (concat.traits.acts_as != ActsAs::kConcat || concat.outputs.size() > 1 ||
        concat.inputs.size() > kMostParts || ReadsPinned(graph_, concat) ||
        fusion.conv->args.Int("group") != 1) {
      return;
    }
    const Shape& shape = *graph_.type(whole).shape;
    const auto joins_channels = [&](ValueId id) {
      return graph_.type(id).rank() == shape.size() && HasWholeVectors(id) &&
             graph_.type(id).shape->back() < shape.back();
    };
    const auto can_do_without = [&](size_t index) {
      const auto step = in_prologues_.find(index);
      return step == in_prologues_.end() ? Convolves(index, whole, true)
                                         : step->second <= NodeSteps::kAffine;
    };
    if (std::ranges::all_of(concat.inputs, joins_channels) &&
        std::ranges::all_of(readers_.All(whole), can_do_without)) {
      fusion.parts = concat.inputs;
    }
  }

  bool IsSpatialMean(const Node& node) const {
    const std::optional<Shape> axes =
        Ask(graph_, node, node.traits.averaged_axes);
    const size_t rank = graph_.type(node.inputs[0]).rank().value_or(0);
    if (!axes || rank < 3 || !ReadsConstants(graph_, node, 1)) return false;
    Shape spatial(rank - 2);
    std::iota(spatial.begin(), spatial.end(), 1);
    return axes == spatial;
  }

  bool UsesStatistics(const Node& node) const {
    if (node.inputs.empty() || !ending_at_.contains(node.inputs[0]) ||
        !HasWholeVectors(node.inputs[0]) ||
        graph_.value(node.inputs[0]).IsPinned()) {
      return false;
    }
    return node.traits.acts_as == ActsAs::kGroupNorm
               ? !node.IsChannelsFirst() && node.inputs.size() == 3
               : IsSpatialMean(node);
  }

  void AskForStatistics(const Node& node) {
    if (!UsesStatistics(node)) return;
    std::optional<ValueId>& statistics = ending_at_[node.inputs[0]]->statistics;
    if (!statistics) statistics = AddValueAfter(node.inputs[0], "_statistics");
  }

  ValueId AddValueAfter(ValueId id, const char* suffix) {
    return graph_.AddValue(
        {.name = graph_.NewName(graph_.value(id).name + suffix)});
  }

  Status Emit(const Node& node, size_t index) {
    if (const auto found = ending_at_.find(node.outputs[0]);
        found != ending_at_.end()) {
      return found->second->TakesNothing() ? OkStatus()
                                           : EmitFused(*found->second);
    }
    const bool is_norm = node.traits.acts_as == ActsAs::kGroupNorm;
    std::vector<ValueId> inputs = node.inputs;
    if (UsesStatistics(node)) {
      inputs.resize(is_norm ? 3 : 1);
      inputs.push_back(*ending_at_[inputs[0]]->statistics);
    } else if (!is_norm || !in_prologues_.contains(index)) {
      return OkStatus();
    }
    if (!is_norm) {
      OperatorDef def = InPlaceOf(node, "ChannelMeans");
      ArgumentEditor(&def).SetString("order", "NHWC");
      return rewriter_.Emit(std::move(def), std::move(inputs), node.outputs);
    }
    if (!in_prologues_.contains(index))
      return rewriter_.Emit(node.def(), std::move(inputs), node.outputs);
    OperatorDef def = node.def();
    def.set_type("GroupNormFactors");
    if (!node.args.Has("group")) {
      const int64_t groups = node.args.Int("group");
      ArgumentEditor(&def).SetInt(
          "group", groups > 0 ? groups : graph_.type(inputs[0]).shape->back());
    }
    factors_[index] = {AddValueAfter(node.outputs[0], "_scale"),
                       AddValueAfter(node.outputs[0], "_shift")};
    return rewriter_.Emit(std::move(def), std::move(inputs), factors_[index]);
  }

  StatusOr<ValueId> OperandOf(const NodeSteps& taken, const ConvStep& step) {
    if (taken.kind == NodeSteps::kSum) return taken.operand;
    if (taken.kind == NodeSteps::kNorm)
      return factors_[taken.index][step.scales() ? 0 : 1];
    if (taken.kind == NodeSteps::kAffine) {
      return AddList(graph_,
                     graph_.value(taken.source).name +
                         (step.scales() ? "_scale" : "_shift"),
                     DataType::kFloat32,
                     step.scales() ? taken.affine.scale : taken.affine.shift);
    }
    OperatorDef flatten = OperatorOfType("Reshape");
    ArgumentEditor(&flatten).SetInts("shape", {0, -1});
    return rewriter_.Compute(std::move(flatten), {taken.operand});
  }

  // Returns the argument that lists the run's steps.
  StatusOr<std::string> AddOperands(const Run& run,
                                    std::vector<ValueId>& inputs) {
    ConvSteps steps = {};
    size_t count = 0;
    for (const NodeSteps& taken : run) {
      for (const ConvStep& step : taken.steps) {
        steps[count++] = step;
        if (!step.has_operand()) continue;
        PF_ASSIGN_OR_RETURN(inputs.emplace_back(), OperandOf(taken, step));
      }
    }
    return ToString(steps);
  }

  Status EmitFused(const Fusion& fusion) {
    const Node& conv = *fusion.conv;
    std::vector<ValueId> inputs = conv.inputs;
    inputs[0] = fusion.parts[0];
    inputs.insert(inputs.end(), fusion.parts.begin() + 1, fusion.parts.end());
    PF_ASSIGN_OR_RETURN(const std::string before,
                        AddOperands(fusion.before, inputs));
    PF_ASSIGN_OR_RETURN(const std::string after,
                        AddOperands(fusion.after, inputs));
    OperatorDef def = AsFusedConv(conv);
    ArgumentEditor(&def)
        .SetString("before", before)
        .SetString("after", after)
        .SetInt("joined", std::ssize(fusion.parts) - 1);
    std::vector<ValueId> outputs = {fusion.result};
    if (fusion.statistics) outputs.push_back(*fusion.statistics);
    return rewriter_.Emit(std::move(def), std::move(inputs),
                          std::move(outputs));
  }

  Graph& graph_;
  Readers readers_;
  Rewriter rewriter_;
  std::map<ValueId, size_t> writers_;
  // These go by the nodes' indexes.
  std::map<size_t, Fusion> fusions_;
  std::set<size_t> in_epilogues_;
  std::map<size_t, NodeSteps::Kind> in_prologues_;
  std::map<size_t, std::vector<ValueId>> factors_;
  std::map<ValueId, Fusion*> ending_at_;
};

}  // namespace

Status FuseSteps(Graph& graph) { return StepFuser(graph).Fuse(); }

}  // namespace portafilter
