#include <algorithm>
#include <utility>
#include <vector>

#include "core/argument_editor.h"
#include "graph/passes/passes.h"
#include "graph/passes/queries.h"
#include "graph/passes/readers.h"
#include "graph/passes/rewriter.h"
#include "graph/passes/weight_range.h"
#include "operators/common/window.h"

namespace portafilter {
namespace {

// Beyond it, the larger filter costs more than the smaller image saves.
constexpr int64_t kMostRepeats = 4;

void SetWindow(const Window& window, OperatorDef& def) {
  ArgumentEditor editor(&def);
  for (const ArgSpec& spec : WindowArgSpecs()) editor.Remove(spec.name);
  Shape pads = window.pad_head;
  pads.insert(pads.end(), window.pad_tail.begin(), window.pad_tail.end());
  editor.SetInts("kernels", window.kernel)
      .SetInts("strides", window.stride)
      .SetInts("dilations", window.dilation)
      .SetInts("pads", pads);
}

// Returns whether the window could take that node's padding.
bool AddPadding(Graph& graph, const Node& padding, Window& window) {
  const std::optional<Shape> pads =
      Ask(graph, padding, padding.traits.zero_padding);
  if (!pads || std::ranges::min(*pads) < 0) return false;
  const int64_t* heads = pads->data();
  const int64_t* tails = heads + pads->size() / 2;
  if (heads[0] + heads[1] + tails[0] + tails[1] > 0 ||
      NumElements(*graph.type(padding.inputs[0]).shape) == 0 ||
      !AssumeAnswer(graph, padding, padding.traits.zero_padding)) {
    return false;
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.pad_head[axis] += heads[2 + axis];
    window.pad_tail[axis] += tails[2 + axis];
  }
  return true;
}

// The factor on each spatial axis, if the window can take that node over.
std::optional<Shape> RepeatsFor(const Graph& graph, const Node& resize,
                                const Window& window) {
  const std::optional<Shape> repeats =
      Ask(graph, resize, resize.traits.repeats);
  if (!repeats || (*repeats)[0] != 1 || (*repeats)[1] != 1 ||
      std::ranges::max(*repeats) > kMostRepeats) {
    return std::nullopt;
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.stride[axis] != 1 || window.dilation[axis] != 1 ||
        std::max(window.pad_head[axis], window.pad_tail[axis]) >=
            window.kernel[axis]) {
      return std::nullopt;
    }
  }
  return Shape(repeats->begin() + 2, repeats->end());
}

// Each tap is the sum of those that met one element's repeats, and their order
// is reversed. The first two axes change places.
StatusOr<Tensor> TransposedFilter(const Tensor& filter, const Shape& repeats) {
  Shape shape = filter.shape();
  PF_ASSIGN_OR_RETURN(std::vector<double> values, filter.ToValues());
  int64_t inner = 1;
  for (size_t axis = shape.size(); axis-- > 2;) {
    const int64_t taps = shape[axis];
    const int64_t factor = repeats[axis - 2];
    shape[axis] += factor - 1;
    std::vector<double> sums(NumElements(shape));
    for (int64_t row = 0; row < std::ssize(values) / inner; ++row) {
      const int64_t first = row / taps * shape[axis] + taps - 1 - row % taps;
      for (int64_t i = 0; i < factor * inner; ++i) {
        sums[first * inner + i] += values[row * inner + i % inner];
      }
    }
    values = std::move(sums);
    inner *= shape[axis];
  }
  std::vector<double> turned(values.size());
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    std::copy_n(
        values.begin() + row * inner, inner,
        turned.begin() + (row % shape[1] * shape[0] + row / shape[1]) * inner);
  }
  std::swap(shape[0], shape[1]);
  return Tensor::FromValues(filter.type(), shape, turned);
}

class WindowFolder {
 public:
  WindowFolder(Graph& graph, std::optional<DataType> precision)
      : graph_(graph),
        precision_(precision),
        readers_(graph),
        rewriter_(graph) {}

  Status Run() {
    return rewriter_.Run(
        [&](const Node& node, size_t /*index*/) { return Visit(node); });
  }

 private:
  // Of a value that only one node reads.
  const Node* PrivateWriterOf(ValueId id) const {
    return readers_.Sole(id) ? rewriter_.WriterOf(id) : nullptr;
  }

  Status Visit(Node conv) {
    if (conv.traits.layer != LayerKind::kConvolution ||
        conv.traits.layout != LayoutRule::kOrderArgument ||
        !HasBatchAxis(graph_, conv) || !conv.IsChannelsFirst()) {
      return OkStatus();
    }
    PF_ASSIGN_OR_RETURN(Window window, ParseWindow(conv.args));
    if (!window.has_plain_pads()) return OkStatus();
    const Node* source = PrivateWriterOf(conv.inputs[0]);
    const bool pads = source != nullptr && AddPadding(graph_, *source, window);
    if (pads) conv.inputs[0] = source->inputs[0];
    PF_ASSIGN_OR_RETURN(const bool upsamples, TakeUpsampling(conv, window));
    if (!pads && !upsamples) return OkStatus();
    OperatorDef def = conv.def();
    if (upsamples) def.set_type("ConvTranspose");
    SetWindow(window, def);
    return rewriter_.Emit(std::move(def), conv.inputs, conv.outputs);
  }

  // Returns whether it has changed the inputs and the window to a
  // ConvTranspose's.
  StatusOr<bool> TakeUpsampling(Node& conv, Window& window) {
    const Node* resize = PrivateWriterOf(conv.inputs[0]);
    const Value& filter = graph_.value(conv.inputs[1]);
    if (resize == nullptr || !filter.is_constant || filter.data->size() == 0 ||
        conv.args.Int("group") != 1)
      return false;
    const DataType given = filter.data->type();
    const DataType type =
        given == DataType::kFloat32 ? precision_.value_or(given) : given;
    const std::optional<Shape> repeats = RepeatsFor(graph_, *resize, window);
    if (SizeOf(type) != 2 || !repeats) return false;
    PF_ASSIGN_OR_RETURN(Tensor sums, TransposedFilter(*filter.data, *repeats));
    if (FitIn(type, sums, WeightChannels(sums.shape())) ==
            RangeFit::kOverflows ||
        !AssumeAnswer(graph_, *resize, resize->traits.repeats)) {
      return false;
    }
    conv.inputs[0] = resize->inputs[0];
    conv.inputs[1] =
        graph_.AddConstant(filter.name + "_transposed", std::move(sums));
    window.stride = *repeats;
    for (int axis = 0; axis < window.rank(); ++axis) {
      window.pad_head[axis] = window.kernel[axis] - 1 - window.pad_head[axis];
      window.pad_tail[axis] = window.kernel[axis] - 1 - window.pad_tail[axis];
      window.kernel[axis] += window.stride[axis] - 1;
    }
    return true;
  }

  Graph& graph_;
  std::optional<DataType> precision_;
  Readers readers_;
  Rewriter rewriter_;
};

}  // namespace

Status FoldIntoWindows(Graph& graph, std::optional<DataType> precision) {
  return WindowFolder(graph, precision).Run();
}

}  // namespace portafilter
