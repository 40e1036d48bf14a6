// Groups the nodes that we run into regions.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_PARTITION_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_PARTITION_H_

#include <functional>
#include <vector>

#include "hosts/onnxruntime/api.h"

namespace portafilter::ort {

using Nodes = std::vector<Ort::ConstNode>;

// `nodes` are in topological order. Each region is connected, and no path
// leaves one and comes back to it, not even through another region.
std::vector<Nodes> FindRegions(
    const Nodes& nodes,
    const std::function<bool(const Ort::ConstNode&)>& is_ours);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_PARTITION_H_
