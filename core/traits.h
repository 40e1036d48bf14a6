// What the optimizing passes and the runtime may assume of an operator.
#ifndef PORTAFILTER_CORE_TRAITS_H_
#define PORTAFILTER_CORE_TRAITS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace portafilter {

class Arguments;
struct TensorSpec;

enum class ExecutionKind {
  // The outputs follow from the inputs and arguments. On a GPU it only queues
  // work, and the same work on each run, so a CUDA graph may replay it.
  kReplayable,
  // Likewise, but it copies from the host or waits for the stream.
  kInvolvesHost,
  // Each run draws new values, which follow from its first output's name.
  kRandom,
  // Nothing is assumed.
  kOpaque,
};

// How an operator takes images that have moved from NCHW to NHWC.
enum class LayoutRule {
  kFixed,  // It does not.
  // Each element of the first output follows from that of each input.
  kElementwise,
  kOrderArgument,  // Its argument `order` says which they are.
  kBroadcast,      // It lines up two operands by the arguments that Add has.
  kAxisArgument,   // It works along an axis, by the arguments that Concat has.
};

// An operator with the inputs and arguments of Conv, ConvTranspose or FC.
enum class LayerKind {
  kNone,
  kConvolution,
  kTransposedConvolution,
  kFullyConnected,
};

// Maps each channel's x to x * scale + shift. Either has one value for each
// channel, or one for all.
struct ChannelAffine {
  std::vector<double> scale = {1};
  std::vector<double> shift = {0};
};

// What an operator is asked when its parameters are constant.
struct ChannelAffineQuery {
  const Arguments& args;
  // A size that is not yet known is negative.
  const std::vector<TensorSpec>& inputs;
  // Of the channels, in the first input.
  size_t axis;
  // The elements of each input after the first.
  const std::vector<std::vector<double>>& parameters;
};

// An operator with the inputs, arguments and meaning of that built-in one.
enum class ActsAs {
  kNothing,
  kMul,
  kConcat,
  kBatchMatMul,
  kGroupNorm,
  kLayerNorm,
  kSoftmax,
  kIsNan,
  kWhere,
  kTrainingBatchNorm,  // SpatialBN without `is_test`.
  kFusedNorm,
  kFusedNormGradient,
  kConvGradient,
};

// Asks what an operator does along the axes of its first input, as those are
// stored. The specs are complete. It gives nothing if the operator does more.
using AxisQuery = std::optional<std::vector<int64_t>> (*)(
    const Arguments&, const std::vector<TensorSpec>& inputs);

// Each trait is a promise. A random or opaque operator is never rewritten.
struct Traits {
  ExecutionKind execution = ExecutionKind::kReplayable;

  LayoutRule layout = LayoutRule::kFixed;
  // The ports that carry images, where the others carry parameters or sizes.
  // With kElementwise and kBroadcast, every input does.
  std::vector<int> image_inputs = {0};
  std::vector<int> image_outputs = {0};

  // Its image outputs have its first input's type, and in 16 bits they lose no
  // more than a rounding. A softmax, with its tiny probabilities, loses more.
  bool sixteen_bits = false;
  // With 16-bit images, its other inputs stay in float32.
  bool float32_parameters = false;

  LayerKind layer = LayerKind::kNone;
  // Its result is the sum of its inputs.
  bool adds = false;
  // Its result has an axis for each element of the input that holds sizes.
  bool reshapes = false;
  // The `activation` of a convolution that computes the same, if there is one.
  std::string activation;
  // Optional. What it does to each channel of its first input, if that is all.
  std::optional<ChannelAffine> (*channel_affine)(const ChannelAffineQuery&) =
      nullptr;

  // Besides the default one, the engines that keep these promises. A type that
  // has any other engine is opaque.
  std::vector<std::string> engines;

  ActsAs acts_as = ActsAs::kNothing;
  // A result with its first input's type and shape is a copy of that.
  bool copies_if_alike = false;
  // The ports of which it reads only the type and the shape.
  std::vector<int> outline_inputs;
  // Those of them whose shape does not matter either.
  std::vector<int> type_inputs;

  // Each of these is optional.
  AxisQuery permutation = nullptr;  // For each axis of the result, the input's.
  AxisQuery zero_padding = nullptr;   // All the heads, and then all the tails.
  AxisQuery repeats = nullptr;        // How often it repeats each element.
  AxisQuery averaged_axes = nullptr;  // In order. It keeps them, with size 1.
};

using TraitsRule = std::function<Traits(const Arguments&)>;

// The rule of an operator whose traits do not depend on its arguments.
inline TraitsRule Always(Traits traits) {
  return [traits = std::move(traits)](const Arguments&) { return traits; };
}

// The traits of an activation, or of an operator like one.
inline Traits ElementwiseTraits() {
  return {.layout = LayoutRule::kElementwise, .sixteen_bits = true};
}

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_TRAITS_H_
