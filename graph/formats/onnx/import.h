// Turns an ONNX model into a net of our operators and its weights.

#ifndef PORTAFILTER_GRAPH_FORMATS_ONNX_IMPORT_H_
#define PORTAFILTER_GRAPH_FORMATS_ONNX_IMPORT_H_

#include <string>
#include <string_view>

#include "core/status.h"
#include "graph/formats/model.h"

namespace portafilter {

// By its first bytes, so also if it is truncated.
bool IsOnnx(std::string_view contents);

// `path` is as for ParseModel. The net declares its inputs. What it cannot
// honour is an Unsupported error.
StatusOr<Model> ImportOnnx(std::string_view contents, const std::string& path);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_FORMATS_ONNX_IMPORT_H_
