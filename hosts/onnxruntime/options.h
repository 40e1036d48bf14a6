// A session's options for the provider.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_OPTIONS_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_OPTIONS_H_

#include <optional>
#include <string>

#include "hosts/onnxruntime/api.h"
#include "hosts/onnxruntime/gpu.h"

namespace portafilter::ort {

struct Options {
  // It points into this object.
  pf_net_options ForNet() const;

  std::string device = "auto";
  pf_dtype precision = {};
  bool optimize = true;
  bool cuda_graph = true;
  // Also claims the regions that have no convolution or product.
  bool all_nodes = false;
  std::optional<std::string> tuning_file;
  std::optional<Gpu::Stream> user_compute_stream;
  // Any other option is an argument of the operators.
  std::string op_args;
};

// Throws if one has a wrong value.
Options ReadOptions(const OrtSessionOptions* session);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_OPTIONS_H_
