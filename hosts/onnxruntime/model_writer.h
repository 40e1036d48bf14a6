// Writes some of ONNX Runtime's nodes as an ONNX model, which is how the
// library takes them.
#ifndef PORTAFILTER_HOSTS_ONNXRUNTIME_MODEL_WRITER_H_
#define PORTAFILTER_HOSTS_ONNXRUNTIME_MODEL_WRITER_H_

#include <cstddef>
#include <string>
#include <vector>

#include "hosts/onnxruntime/api.h"

namespace portafilter::ort {

using Values = std::vector<Ort::ConstValueInfo>;

// Less the optional ones that are left out.
Values Present(Values values);

// Null unless it is a constant initializer.
Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value);

// `nodes` are in order. What they read is an input, unless one of them makes it
// or it is a constant of at most `most_constant_bytes`.
std::string WriteModel(const Ort::ConstGraph& graph,
                       const std::vector<Ort::ConstNode>& nodes,
                       const Values& outputs, size_t most_constant_bytes);

}  // namespace portafilter::ort

#endif  // PORTAFILTER_HOSTS_ONNXRUNTIME_MODEL_WRITER_H_
