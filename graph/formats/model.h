// A net together with the weights that came in its file.

#ifndef PORTAFILTER_GRAPH_FORMATS_MODEL_H_
#define PORTAFILTER_GRAPH_FORMATS_MODEL_H_

#include "core/workspace.h"
#include "proto/net.pb.h"

namespace portafilter {

struct Model {
  NetDef net;
  Workspace weights;  // On the CPU.
};

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_FORMATS_MODEL_H_
