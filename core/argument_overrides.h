// Sets arguments on all of a net's operators, as --op_args does.
#ifndef PORTAFILTER_CORE_ARGUMENT_OVERRIDES_H_
#define PORTAFILTER_CORE_ARGUMENT_OVERRIDES_H_

#include <string_view>

#include "core/registry.h"
#include "core/status.h"

namespace portafilter {

class NetDef;

// `overrides` is "NAME=VALUE,...", where a list is written 1:2:3. Each is set
// on every operator whose schema declares it. A name that no schema in the
// registry declares is an error.
Status OverrideArguments(const Registry& registry, std::string_view overrides,
                         NetDef& net);

}  // namespace portafilter

#endif  // PORTAFILTER_CORE_ARGUMENT_OVERRIDES_H_
