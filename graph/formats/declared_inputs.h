// A net may list its variables, with their types and shapes, in an argument of
// its own. Everything else that it reads and never writes is then a constant.

#ifndef PORTAFILTER_GRAPH_FORMATS_DECLARED_INPUTS_H_
#define PORTAFILTER_GRAPH_FORMATS_DECLARED_INPUTS_H_

#include <map>
#include <optional>
#include <string>

#include "core/status.h"
#include "graph/value_type.h"

namespace portafilter {

class NetDef;

// Each has an element type. The shape, or any size, may be unknown.
using DeclaredInputs = std::map<std::string, ValueType>;

// Nothing, if the net has no such list.
StatusOr<std::optional<DeclaredInputs>> ReadDeclaredInputs(const NetDef& net);

// Replaces any list that it has.
void DeclareInputs(const DeclaredInputs& inputs, NetDef& net);

}  // namespace portafilter

#endif  // PORTAFILTER_GRAPH_FORMATS_DECLARED_INPUTS_H_
