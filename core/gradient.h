// Gradient makers: from one OperatorDef to those that compute its gradients.
#ifndef PORTAFILTER_CORE_GRADIENT_H_
#define PORTAFILTER_CORE_GRADIENT_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/argument_editor.h"
#include "core/arguments.h"
#include "core/status.h"

namespace portafilter {

class NetDef;
class Registry;

// What a schema's `gradient` function works with.
class GradientBuilder {
 public:
  const Arguments& args() const { return args_; }
  const std::string& input(int index) const;
  const std::string& output(int index) const;

  // The blob that holds that output's gradient. Empty if none flows into it. A
  // maker that emits a read of such a one is called again, with zeros there.
  const std::string& output_gradient(int index) const {
    return output_gradients_[index];
  }

  // The blob to write that input's gradient to. Asking promises to write it.
  const std::string& InputGradient(int index);

  // Says that an existing blob already is that input's gradient.
  void ReuseAsInputGradient(int index, const std::string& blob);

  // A name for an intermediate blob.
  std::string Temporary(std::string_view purpose) const;

  // Appends an operator with the forward one's arguments, engine and device.
  ArgumentEditor Emit(std::string_view type,
                      const std::vector<std::string>& inputs,
                      const std::vector<std::string>& outputs);

 private:
  friend StatusOr<std::vector<std::string>> AppendGradient(
      const Registry&, const OperatorDef&, const std::vector<std::string>&,
      const std::vector<std::string>&, NetDef&);

  GradientBuilder(Arguments args, std::vector<std::string> output_gradients,
                  std::vector<std::string> proposed, NetDef* net);

  Arguments args_;
  std::vector<std::string> output_gradients_;
  std::vector<std::string> proposed_;
  std::vector<std::string> input_gradients_;
  NetDef* net_;
};

// Appends to `net` the operators that compute the gradients of `op`'s inputs.
// `output_gradients` has a blob for each output (empty for none), and
// `proposed` a name for each input's gradient. Returns the blob that holds each
// input's gradient: the proposed one, another, or empty if it has none. On
// failure `net` is unchanged.
StatusOr<std::vector<std::string>> AppendGradient(
    const Registry& registry, const OperatorDef& op,
    const std::vector<std::string>& output_gradients,
    const std::vector<std::string>& proposed, NetDef& net);

// Likewise with Caffe2's names: the gradient of X is X_grad.
StatusOr<std::vector<std::string>> AppendGradient(const Registry& registry,
                                                  const OperatorDef& op,
                                                  NetDef& net);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_GRADIENT_H_
