// What can be known of a net without running it.
#ifndef PORTAFILTER_CORE_NET_ANALYSIS_H_
#define PORTAFILTER_CORE_NET_ANALYSIS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/operator_instance.h"
#include "core/registry.h"
#include "core/schema.h"
#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

class NetDef;

// The blobs whose contents from before the net runs matter to it.
struct NetInputs {
  std::vector<std::string> required;  // In order of first use.
  std::vector<std::string> optional;  // Those that it accumulates into.
  std::set<std::string> sizes;  // The required ones whose values decide shapes.
};

NetInputs InputsOf(const Registry& registry, const NetDef& net);

// The external outputs, or else the last operator's first output.
std::vector<std::string> OutputsOf(const NetDef& net);

// Merges the net's device option into each operator's, for the seed among
// other things.
void InheritDeviceOption(NetDef& net);

using BlobSpecs = std::map<std::string, TensorSpec>;

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_NET_ANALYSIS_H_
