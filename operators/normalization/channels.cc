#include "operators/normalization/channels.h"

#include <cmath>
#include <span>

#include "operators/common/window.h"

namespace portafilter {

StatusOr<ChannelLayout> LayOutChannels(const Arguments& args,
                                       const Shape& shape) {
  PF_ASSIGN_OR_RETURN(const Order order, ParseOrder(args));
  if (shape.size() < 2) {
    return InvalidArgument("the input has shape ", ShapeToString(shape),
                           "; expected a batch axis and a channel axis");
  }
  const size_t axis = order == Order::kNchw ? 1 : shape.size() - 1;
  const std::span<const int64_t> sizes = shape;
  return ChannelLayout(NumElements(sizes.first(axis)), sizes[axis],
                       NumElements(sizes.subspan(axis + 1)));
}

ArgSpec EpsilonArgSpec() {
  return {"epsilon", ArgType::kFloat, "Added to the variance.", 1e-5};
}

Status CheckEpsilon(const Arguments& args) {
  const double epsilon = args.Float("epsilon");
  if (std::isfinite(epsilon) && epsilon >= 0) return OkStatus();
  return InvalidArgument("argument 'epsilon' is ", epsilon,
                         "; expected 0 or more");
}

Status ChannelOperator::Prepare(const TensorSpecs& inputs,
                                const TensorSpecs& /*outputs*/) {
  PF_ASSIGN_OR_RETURN(layout_, LayOutChannels(args_, inputs[0].shape));
  return OkStatus();
}

}  // namespace portafilter
