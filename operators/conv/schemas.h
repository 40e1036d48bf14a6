// The schemas of the four convolution operators, with their gradient makers.
#ifndef PORTAFILTER_OPERATORS_CONV_SCHEMAS_H_
#define PORTAFILTER_OPERATORS_CONV_SCHEMAS_H_

#include "core/schema.h"
#include "operators/conv/settings.h"

namespace portafilter {

Schema ConvSchema(ConvKind kind);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_CONV_SCHEMAS_H_
