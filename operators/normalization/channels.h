// Finds the channel axis of an operator's input.
#ifndef PORTAFILTER_OPERATORS_NORMALIZATION_CHANNELS_H_
#define PORTAFILTER_OPERATORS_NORMALIZATION_CHANNELS_H_

#include <utility>

#include "core/operator.h"
#include "operators/normalization/channel_layout.h"

namespace portafilter {

// Reads the `order` argument. The rank must be 2 or more.
StatusOr<ChannelLayout> LayOutChannels(const Arguments& args,
                                       const Shape& shape);

// The `epsilon` of a norm that takes its own statistics.
ArgSpec EpsilonArgSpec();
Status CheckEpsilon(const Arguments& args);

// An operator that works on the channels of its first input.
class ChannelOperator : public Operator {
 public:
  explicit ChannelOperator(Arguments args) : args_(std::move(args)) {}

  Status Prepare(const TensorSpecs& inputs,
                 const TensorSpecs& outputs) override;

 protected:
  const Arguments& args() const { return args_; }
  const ChannelLayout& layout() const { return layout_; }

 private:
  Arguments args_;
  ChannelLayout layout_;
};

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_NORMALIZATION_CHANNELS_H_
