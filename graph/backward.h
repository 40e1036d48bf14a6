// Builds the net that computes another net's gradients.
#ifndef PORTAFILTER_GRAPH_BACKWARD_H_
#define PORTAFILTER_GRAPH_BACKWARD_H_

#include <map>
#include <string>
#include <vector>

#include "core/registry.h"
#include "core/status.h"
#include "proto/net.pb.h"

namespace portafilter {

// The same computation with no blob overwritten, so that every value outlasts
// the run. An input keeps its name, and so does the last value of any other
// blob. external_output lists the final values, in the same order as before.
StatusOr<NetDef> WithoutOverwrites(const Registry& registry, NetDef net);

struct Backward {
  // Run this one in place of the original net. See WithoutOverwrites.
  NetDef forward;
  // Then feed these, the gradient of each external output in turn.
  std::vector<std::string> output_gradients;
  // Then run this one.
  NetDef backward;
  // The blob that then holds the gradient of each wanted blob that has one.
  std::map<std::string, std::string> gradients;
};

// Differentiates the external outputs with respect to the `wanted` inputs. Only
// the operators between the two need a gradient. Those of a blob that is read
// several times are added up by a Sum operator.
StatusOr<Backward> BuildBackward(const Registry& registry, NetDef net,
                                 const std::vector<std::string>& wanted);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_BACKWARD_H_
