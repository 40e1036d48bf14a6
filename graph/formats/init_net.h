// Weights as the fills of a Caffe2 init net.
#ifndef PORTAFILTER_GRAPH_FORMATS_INIT_NET_H_
#define PORTAFILTER_GRAPH_FORMATS_INIT_NET_H_

#include <map>
#include <string>

#include "core/status.h"
#include "core/tensor.h"

namespace portafilter {

// A binary net that makes those tensors, which may be on any device. It refuses
// a value that Caffe2's fills cannot hold exactly.
StatusOr<std::string> SerializeInitNet(
    const std::map<std::string, const Tensor*>& weights);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_FORMATS_INIT_NET_H_
