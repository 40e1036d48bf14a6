// A net that takes one step of an optimizer each time that it runs.
#ifndef PORTAFILTER_GRAPH_TRAINING_STEP_H_
#define PORTAFILTER_GRAPH_TRAINING_STEP_H_

#include <string>
#include <variant>
#include <vector>

#include "core/registry.h"
#include "core/status.h"
#include "graph/formats/model.h"

namespace portafilter {

struct Sgd {
  float momentum = 0;
  bool nesterov = false;
};

struct Adam {
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
};

struct TrainingOptions {
  std::string loss;
  // Weights of the model. Those that no gradient reaches stay as they are.
  std::vector<std::string> parameters;
  // Without one, the gradients are outputs, as PARAMETER_grad.
  std::variant<std::monostate, Sgd, Adam> optimizer;
  float learning_rate = 0;
  // This times a parameter is added to its gradient.
  float weight_decay = 0;
};

// The weight that holds the rate, as one float32.
inline constexpr char kLearningRateBlob[] = "learning_rate";

// The result's first output is the loss. Its weights are the model's, which
// must be on the CPU, and the optimizer's state. Returns the parameters that it
// trains.
StatusOr<std::vector<std::string>> MakeTrainingStep(
    const Registry& registry, const TrainingOptions& options, Model& model);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_TRAINING_STEP_H_
