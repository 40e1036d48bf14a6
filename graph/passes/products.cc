#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "operators/common/window.h"

namespace portafilter {
namespace {

bool HasConstantMatrix(const Graph& graph, const Node& node) {
  if (node.traits.acts_as != ActsAs::kBatchMatMul || node.args.Bool("trans_a"))
    return false;
  const Value& matrix = graph.value(node.inputs[1]);
  const size_t rank = graph.type(node.inputs[0]).rank().value_or(0);
  return matrix.is_constant && matrix.type.rank() == 2U &&
         matrix.data->size() > 0 &&
         (rank == 2 || (rank > 2 && node.args.Bool("broadcast")));
}

// The matrix with a row for each output, and `axes` of size 1 between.
StatusOr<ValueId> FilterOf(Graph& graph, const Node& product, size_t axes) {
  ValueId matrix = product.inputs[1];
  const std::string name = graph.value(matrix).name + "_filter";
  if (!product.args.Bool("trans_b")) {
    const ValueId turned = graph.AddValue({.name = graph.NewName(name)});
    PF_ASSIGN_OR_RETURN(
        const Node transpose,
        graph.MakeNode(OperatorOfType("Transpose"), {matrix}, {turned}));
    PF_RETURN_IF_ERROR(Precompute(graph, transpose));
    matrix = turned;
  }
  if (axes == 0) return matrix;
  PF_ASSIGN_OR_RETURN(Tensor filter,
                      graph.value(matrix).data->CopyTo(Device::Cpu()));
  Shape shape = filter.shape();
  shape.insert(shape.begin() + 1, axes, 1);
  PF_RETURN_IF_ERROR(filter.Resize(filter.type(), shape, Device::Cpu()));
  return graph.AddConstant(name, std::move(filter));
}

}  // namespace

Status TurnProductsIntoLayers(Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.Run([&](const Node& node, size_t /*index*/) -> Status {
    if (!HasConstantMatrix(graph, node)) return OkStatus();
    const ValueType& x = graph.type(node.inputs[0]);
    const size_t rank = *x.rank();
    // A convolution takes no image that is empty.
    const bool slides = rank > 2 && rank <= 2 + kMaxSpatialAxes &&
                        x.HasAllSizes() && NumElements(*x.shape) > 0;
    const size_t axes = slides ? rank - 2 : 0;
    OperatorDef def = InPlaceOf(node, slides ? "Conv" : "FC");
    ArgumentEditor editor(&def);
    editor.SetInt("enable_tensor_core", node.args.Int("enable_tensor_core"));
    if (slides) {
      editor.SetInts("kernels", Shape(axes, 1)).SetString("order", "NHWC");
    } else {
      editor.SetInt("axis", static_cast<int64_t>(rank) - 1);
    }
    PF_ASSIGN_OR_RETURN(const ValueId filter, FilterOf(graph, node, axes));
    std::vector<ValueId> inputs = {node.inputs[0], filter};
    if (!slides) {
      const Value& rows = graph.value(filter);
      PF_ASSIGN_OR_RETURN(inputs.emplace_back(),
                          AddList(graph, rows.name + "_bias", rows.data->type(),
                                  std::vector<double>(rows.data->shape()[0])));
    }
    return rewriter.Emit(std::move(def), std::move(inputs), node.outputs);
  });
}

}  // namespace portafilter
