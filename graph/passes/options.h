// Which of the optimizing passes run.
#ifndef PORTAFILTER_GRAPH_PASSES_OPTIONS_H_
#define PORTAFILTER_GRAPH_PASSES_OPTIONS_H_

#include <optional>

#include "core/data_type.h"

namespace portafilter {

// The passes, in the order in which they run.
struct OptimizeOptions {
  // Computes ahead of time what depends only on constants, and folds constant
  // per-channel arithmetic into the convolution before it.
  bool fold = true;
  // Fuses a residual sum and an activation into the convolution before them.
  bool fuse = true;
  // float16 or bfloat16: computes float32 layers in that type. The inputs and
  // outputs keep theirs.
  std::optional<DataType> precision;
  // Keeps images channels-last between convolutions.
  bool channels_last = true;
  // Also where a filter is not constant, and so is repacked on each run. That
  // pays in a net that is then differentiated.
  bool repack_variable_filters = false;
  // The result will only be run, at these sizes, and never differentiated. That
  // allows more fusing. A Predictor always does so.
  bool only_to_run = false;
  // Fuses a 16-bit, channels-last batch norm in training with the sum and the
  // activation after it. That is for a net that is then differentiated.
  bool fuse_training_norms = false;
};

// For a forward net that is then differentiated. It computes channels-last, and
// in `precision`, from parameters that keep their type and order.
inline OptimizeOptions ForDifferentiation(OptimizeOptions options) {
  options.fold = options.fuse = false;
  options.repack_variable_filters = options.fuse_training_norms = true;
  return options;
}

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_PASSES_OPTIONS_H_
