// What the schemas of all fills share.
#ifndef PORTAFILTER_OPERATORS_FILL_FILL_SCHEMA_H_
#define PORTAFILTER_OPERATORS_FILL_FILL_SCHEMA_H_

#include <vector>

#include "core/schema.h"
#include "core/status.h"

namespace portafilter {

StatusOr<DataType> ParseFillType(const Arguments& args);
Status CheckFillArgs(const Arguments& args);
StatusOr<TensorSpecs> InferFill(const Arguments& args,
                                const TensorSpecs& inputs);

// `args` are the fill's own, to which those of all fills are added.
Schema FillSchema(const char* type, const char* doc, std::vector<ArgSpec> args);

// Likewise, with a `dtype` that must be a float type.
Schema FloatFillSchema(const char* type, const char* doc,
                       std::vector<ArgSpec> args);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_FILL_FILL_SCHEMA_H_
