// Reads an ONNX model or a Caffe2 net, and writes a net with its weights.

#ifndef PORTAFILTER_GRAPH_FORMATS_MODEL_FILE_H_
#define PORTAFILTER_GRAPH_FORMATS_MODEL_FILE_H_

#include <map>
#include <string>
#include <string_view>

#include "core/status.h"
#include "graph/formats/model.h"

namespace portafilter {

// The content tells the format. `path` is where it came from, which an ONNX
// model needs if it keeps its weights in other files. It may be empty.
StatusOr<Model> ParseModel(std::string_view contents,
                           const std::string& path = "");

// Likewise, and an error names the file.
StatusOr<Model> ReadModel(const std::string& path);

// A binary net that holds those tensors, which may be on any device.
StatusOr<std::string> SerializeModel(
    NetDef net, const std::map<std::string, const Tensor*>& weights);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_FORMATS_MODEL_FILE_H_
