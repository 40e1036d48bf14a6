// Tells which of a model's operators the registry lacks.
#ifndef PORTAFILTER_CORE_KNOWN_OPERATORS_H_
#define PORTAFILTER_CORE_KNOWN_OPERATORS_H_

#include <initializer_list>
#include <string_view>

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

class NetDef;

struct LabelledNet {
  std::string_view label;  // What the message calls it. May be empty.
  const NetDef* def;       // Null if there is none.
};

// One NotFound error for all unknown types, which spares the user a round trip
// for each. It covers the nets that an unknown operator holds, as If and While
// do.
Status CheckOperatorsKnown(const Registry& registry,
                           std::initializer_list<LabelledNet> nets);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_KNOWN_OPERATORS_H_
