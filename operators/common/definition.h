// What the definitions of simple operators share: checks and registration.
#ifndef PORTAFILTER_OPERATORS_COMMON_DEFINITION_H_
#define PORTAFILTER_OPERATORS_COMMON_DEFINITION_H_

#include <cstdint>
#include <string_view>

#include "core/operator.h"
#include "core/registry.h"
#include "core/schema.h"
#include "core/status.h"

namespace portafilter {

// Adds the schema, and `factory` as its default engine on each device. A schema
// that states no traits gets the default ones: it is replayable, and no more.
Status AddOnBothDevices(Registry& registry, Schema schema,
                        const OperatorFactory& factory);

// The factory of an operator that keeps nothing between runs.
OperatorFactory Stateless(Status (*run)(const Arguments&, const Context&,
                                        Inputs, Outputs));

// For Stateless: copies the first input's bytes to the first output.
Status PassThrough(const Arguments& args, const Context& context, Inputs inputs,
                   Outputs outputs);

// Rules for Schema::in_place.
inline bool OverFirstInput(int input, int output) {
  return input == 0 && output == 0;
}
inline bool OverAnyInput(int /*input*/, int output) { return output == 0; }

Status CheckOneType(const TensorSpecs& inputs);
Status CheckOneFloatType(const TensorSpecs& inputs);

Status CheckShapeIs(std::string_view port, const TensorSpec& spec,
                    const Shape& expected);

// For Schema::infer: the inputs and the output share a float type and a shape.
StatusOr<TensorSpecs> InferElementwise(const Arguments& args,
                                       const TensorSpecs& inputs);

// Reads an argument that names one of `rank` axes; -1 is the last.
StatusOr<int> ParseAxis(const Arguments& args, std::string_view name,
                        size_t rank);

// Reads an argument that is one of some words, in either case. Gives its index.
StatusOr<int> ParseChoice(const Arguments& args, std::string_view name,
                          std::initializer_list<std::string_view> words);

// A tensor viewed as a matrix.
struct Flattened {
  int64_t rows = 0;     // The product of the sizes before the axis.
  int64_t columns = 0;  // That of the rest.
};

Flattened FlattenAt(const Shape& shape, int axis);

}  // namespace portafilter

#endif  // PORTAFILTER_OPERATORS_COMMON_DEFINITION_H_
