// What each ONNX operator becomes.

#ifndef PORTAFILTER_GRAPH_FORMATS_ONNX_CONVERTERS_H_
#define PORTAFILTER_GRAPH_FORMATS_ONNX_CONVERTERS_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/formats/onnx/node_converter.h"

namespace portafilter::onnx {

// By ONNX's operator type.
using Converters = std::map<std::string, Converter>;

Converters LayerConverters();  // Convolutions, pools, products and norms.
Converters MathConverters();   // Element-wise operators and reductions.
Converters ShapeConverters();  // Constants, and what only moves elements.

// For an operator of ours with the same inputs, output and those attributes.
inline Converter SameAs(const char* type,
                        std::vector<const char*> attributes = {}) {
  return [type, attributes = std::move(attributes)](NodeConverter& node) {
    node.Emit(type, node.Inputs());
    for (const char* name : attributes) node.Forward(name);
  };
}

}  // namespace portafilter::onnx

#endif  // PORTAFILTER_GRAPH_FORMATS_ONNX_CONVERTERS_H_
