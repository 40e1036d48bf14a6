// Which of ONNX Runtime's nodes the library can run.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_SUPPORT_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_SUPPORT_H_

#include <cstddef>
#include <optional>
#include <string>

#include "hosts/onnxruntime/api.h"

namespace portafilter::ort {

// A region's weights travel in one protobuf message, which holds under 2 GiB.
// It is closed once it has this many, and no node may have more.
inline constexpr size_t kMostWeightBytes = size_t{1000} << 20;

// A convolution or a product: what makes a region worth its copies.
bool IsHeavy(const Ort::ConstNode& node);

size_t WeightBytes(const Ort::ConstNode& node);

// Nothing, if the library runs it.
std::optional<std::string> WhyUnsupported(pf_runtime* runtime,
                                          const Ort::ConstGraph& graph,
                                          const Ort::ConstNode& node);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_SUPPORT_H_
