// One net that computes a loss and its gradients.
#ifndef PORTAFILTER_GRAPH_GRADIENT_NET_H_
#define PORTAFILTER_GRAPH_GRADIENT_NET_H_

#include <map>
#include <string>
#include <vector>

#include "core/registry.h"
#include "core/status.h"
#include "proto/net.pb.h"

namespace portafilter {

struct GradientNet {
  // Its external outputs are the loss, and then the gradients. Inputs that the
  // original updates, such as running statistics, are updated last.
  NetDef net;
  // The blob with the gradient of each parameter that the loss depends on.
  std::map<std::string, std::string> gradients;
};

// Differentiates the sum of `loss`'s elements. The `parameters` are inputs of
// the net.
StatusOr<GradientNet> BuildGradientNet(
    const Registry& registry, NetDef net, const std::string& loss,
    const std::vector<std::string>& parameters);

// Makes `loss` the net's one output.
Status KeepOnlyLoss(const std::string& loss, NetDef& net);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_GRADIENT_NET_H_
