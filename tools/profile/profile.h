// Measures a net: each operator, and the whole in its steady state.
#ifndef PORTAFILTER_TOOLS_PROFILE_PROFILE_H_
#define PORTAFILTER_TOOLS_PROFILE_PROFILE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "core/device.h"
#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

class Predictor;

struct OperatorProfile {
  std::string type;
  std::string name;  // Its own, or its first output's.
  double microseconds = 0;
  double floor_microseconds = 0;  // On an H100.
  // Of a convolution. The solver and the workspace need a GPU.
  std::string problem;
  std::string solver;
  size_t workspace_bytes = 0;
};

struct NetProfile {
  Device device;
  std::vector<OperatorProfile> operators;
  double microseconds = 0;        // Of one whole run.
  size_t replayed_operators = 0;  // Those in CUDA graphs.
  size_t activation_bytes = 0;    // Besides the inputs and outputs.
};

// Runs the net many times. All times are medians.
StatusOr<NetProfile> ProfileNet(const Registry& registry, Predictor& predictor,
                                Device device);

}  // namespace portafilter

#endif  // PORTAFILTER_TOOLS_PROFILE_PROFILE_H_
